// The fields that a run and a batch share: the table, its models, the attached files and the cap.

import { upload } from "./api.js";
import { fill, find, h } from "./dom.js";
import { Draft } from "./drafts.js";
import { InputError } from "./forms.js";

const HIGHEST_CAP = 1e15;
const IMAGE = /^image\/(?!svg)/;
const USES = { attachments: "Shown to the models", sources: "Searched and quoted" };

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
  const files = attachments(form);
  return {
    read: async (data) => ({
      table: table.value,
      ...given({ model: model.value }),
      ...capOf(data),
      ...(await files()),
    }),
    forget: () => draft.forget(),
  };
}

/** `table` is an element with the `data-models` to offer, and perhaps with `data-own`, which it uses by itself. */
export function offerModels(select, table, usual) {
  const models = JSON.parse(table.dataset.models);
  const { own } = table.dataset;
  const before = select.value;
  const option = (name) => h("option", { value: name, selected: name === before }, name);
  fill(select, h("option", { value: "" }, own ? `${usual} (${own})` : usual), models.map(option));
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

/**
 * Uploads each file as soon as it is picked, dropped or pasted: an image to be shown, and any other as a source.
 * Returns a function that waits for their ids.
 */
function attachments(form) {
  const picker = find(".attachments [type=file]", form);
  const list = find(".attachments ul", form);
  const kept = form.elements.attached;
  const files = new Set(JSON.parse(kept.value));
  const contents = new WeakMap();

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
    return h("li", { class: isBad && "failed" }, h("bdi", file.name), h("span.hint", remark), useOf(file), remove);
  }

  /** A choice of how to use an image or a PDF. A draft keeps no content, so after a reload the choice stands. */
  function useOf(file) {
    const content = contents.get(file);
    if (!content || !(IMAGE.test(content.type) || content.type === "application/pdf"))
      return file.use === "attachments" ? h("span.hint", USES.attachments) : null;
    const options = Object.entries(USES).map(([value, text]) =>
      h("option", { value, selected: value === file.use }, text),
    );
    const choice = h("select", { "aria-label": `How to use ${file.name}` }, options);
    choice.onchange = () => {
      files.delete(file);
      add(content, choice.value);
      picker.focus();
    };
    return choice;
  }

  function add(content, use = IMAGE.test(content.type) ? "attachments" : "sources") {
    const file = { name: content.name, use };
    contents.set(file, content);
    const body = new FormData();
    body.set("file", content);
    file.arrival = upload(use, body)
      .catch((error) => ({ failure: error.message }))
      .then((news) => Object.assign(file, news))
      .then(show);
    files.add(file);
    show();
  }

  picker.addEventListener("change", () => {
    [...picker.files].forEach((content) => add(content));
    picker.value = "";
  });
  const zone = picker.closest(".composer") ?? picker.closest(".attachments");
  for (const type of ["dragover", "drop"]) {
    zone.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      if (type === "drop") [...event.dataTransfer.files].forEach((content) => add(content));
    });
  }
  zone.addEventListener("paste", ({ clipboardData }) => {
    // Office adds a picture of the text that was copied.
    if (!clipboardData.types.includes("text/plain")) [...clipboardData.files].forEach((content) => add(content));
  });
  fill(list, [...files].map(chip));

  return async () => {
    await Promise.all([...files].map((file) => file.arrival));
    const failed = [...files].find((file) => file.failure);
    if (failed) throw new InputError(`${failed.name} was not uploaded. Remove it, or attach it again.`);
    const ids = (use) => [...files].filter((file) => (file.use ?? "sources") === use).map((file) => file.id);
    return { sources: ids("sources"), attachments: ids("attachments") };
  };
}
