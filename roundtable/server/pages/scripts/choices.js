// The fields that a run and a batch share: the table, its models, the attached files and the cap.

import { upload } from "./api.js";
import { fill, find, h } from "./dom.js";
import { Draft } from "./drafts.js";
import { InputError } from "./forms.js";

const HIGHEST_CAP = 1e15;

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
  const models = JSON.parse(table.dataset.models);
  const before = select.value;
  const option = (name) => h("option", { value: name, selected: name === before }, name);
  fill(select, h("option", { value: "" }, table.value ? `${usual} (${models[0]})` : usual), models.map(option));
}

export function capOf(data) {
  if (!data.get("cap")) return {};
  const [cap, unit] = [Number(data.get("cap")), data.get("unit")];
  if (!(cap > 0 && cap <= HIGHEST_CAP)) throw new InputError("The cap must be above 0, and have at most 15 digits.");
  if (unit === "max_total_tokens" && cap % 1) throw new InputError("A cap in tokens must be a whole number.");
  return { [unit]: cap };
}

/** Without the entries that are empty. */
export function given(fields) {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== "" && value !== null));
}

/** Uploads each file as soon as it is picked or dropped. Returns a function that waits for their ids. */
function attachments(form) {
  const picker = find(".attachments [type=file]", form);
  const list = find(".attachments ul", form);
  const kept = form.elements.attached;
  const files = new Set(JSON.parse(kept.value));

  function show() {
    fill(list, [...files].map(chip));
    kept.value = JSON.stringify([...files].filter((file) => file.id));
    kept.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function chip(file) {
    const remove = h("button.quiet", { type: "button", "aria-label": `Remove ${file.name}` }, "×");
    remove.onclick = () => {
      files.delete(file);
      show();
      picker.focus();
    };
    const remark = file.failure ?? (file.id ? file.warnings.join(" ") : "Reading…");
    const isBad = file.failure || file.readable === false;
    return h("li", { class: isBad && "failed" }, h("bdi", file.name), h("span.hint", remark), remove);
  }

  function add(content) {
    const file = { name: content.name };
    const body = new FormData();
    body.set("file", content);
    file.arrival = upload("sources", body)
      .catch((error) => ({ failure: error.message }))
      .then((news) => Object.assign(file, news))
      .then(show);
    files.add(file);
    show();
  }

  picker.addEventListener("change", () => {
    [...picker.files].forEach(add);
    picker.value = "";
  });
  const zone = picker.closest(".composer") ?? picker.closest(".attachments");
  for (const type of ["dragover", "drop"]) {
    zone.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      if (type === "drop") [...event.dataTransfer.files].forEach(add);
    });
  }
  fill(list, [...files].map(chip));

  return async () => {
    await Promise.all([...files].map((file) => file.arrival));
    const failed = [...files].find((file) => file.failure);
    if (failed) throw new InputError(`${failed.name} was not uploaded. Remove it, or attach it again.`);
    return [...files].map((file) => file.id);
  };
}
