// Sending a form: once at a time, with its failure shown beside it and its content kept.

import { find, h } from "./dom.js";
import { root } from "./settings.js";

/** A mistake in what was typed. */
export class InputError extends Error {}

/** `send` gets the form's data and the `value` of the button that was pressed. */
export function onSubmit(form, send) {
  const error = h("p.error", { role: "alert", dir: "auto" });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.hasAttribute("aria-busy")) return;
    form.setAttribute("aria-busy", "true");
    error.remove();
    try {
      await send(new FormData(form), event.submitter?.value);
    } catch (failure) {
      error.textContent = failure.message;
      form.append(error);
      error.scrollIntoView({ block: "nearest" });
      if (!(failure instanceof InputError || "status" in failure)) throw failure;
    } finally {
      form.removeAttribute("aria-busy");
    }
  });
  // By the second click of a double click, another question's button may have moved under the pointer.
  form.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      find("[data-default]", form)?.click();
    }
  });
}

/** It never returns, so the form that calls it stays busy until the next page is there. */
export function leaveFor(path) {
  location.assign(root + path);
  return new Promise(() => {});
}
