// The fields that a run and a batch share: the table, its models, the attached files and the cap.

import { attachments } from "./attachments.js";
import { fill, find, h } from "./dom.js";
import { Draft } from "./drafts.js";

/** Returns `read`, which gives those fields as the API takes them, and `forget`, for the form's draft. */
export function setUpChoices(form, draftName) {
  const { table, model } = form.elements;
  const draft = new Draft(form, draftName);

  function showTable() {
    const chosen = find("[name=table]:checked", form) ?? find("[name=table]", form);
    chosen.checked = true;
    for (const seating of form.querySelectorAll("[data-table]"))
      seating.hidden = seating.dataset.table !== chosen.value;
    offerModels(model, chosen, "The table's own");
  }

  // The draft's model can be chosen only once the draft's table has offered it.
  showTable();
  draft.restore();
  showTable();
  form.addEventListener("change", (event) => event.target.name === "table" && showTable());
  const sources = attachments(form);
  return {
    read: async (data) => ({
      table: table.value,
      ...given({ model: model.value }),
      ...capOf(data),
      sources: await sources(),
    }),
    forget: () => draft.forget(),
  };
}

/** `table` is an element with `data-models`, of which the first is its own. */
export function offerModels(select, table, usual) {
  const [models, before] = [JSON.parse(table.dataset.models), select.value];
  const option = (name) => h("option", { value: name, selected: name === before }, name);
  fill(select, h("option", { value: "" }, table.value ? `${usual} (${models[0]})` : usual), models.map(option));
}

export function capOf(data) {
  return data.get("cap") ? { [data.get("unit")]: Number(data.get("cap")) } : {};
}

/** Without the entries that are empty. */
export function given(fields) {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== "" && value !== null));
}
