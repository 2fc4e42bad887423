// Asking before something that cannot be taken back.

import { h } from "./dom.js";

/** `choices` has a label for each value. Gives the chosen value, or "" if the person goes back. */
export function choose(question, detail, choices, { back = "Go back" } = {}) {
  const button = ([value, label]) => h("button.danger", { value }, label);
  const dialog = h(
    "dialog.confirm",
    { "aria-label": question },
    h("h2", question),
    h("p.plain", detail),
    h("form.actions", { method: "dialog" }, h("button", { value: "" }, back), Object.entries(choices).map(button)),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}
