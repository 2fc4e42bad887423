// The fields of a new batch that depend on its sheet: the worksheet, the columns, and a look at the first tasks.

import { upload } from "./api.js";
import { fill, find, h } from "./dom.js";

const READ_WITH = ["sheet", "task_column", "task_template"];

/** Returns a function that reads the chosen sheet, fills the fields, and gives the outline. */
export function setUpSheetFields(form) {
  const { file, sheet: worksheet, task_column: taskColumn, task_template: template } = form.elements;
  const columns = [...form.querySelectorAll("[data-columns]")];
  let last = {};

  async function outline(fields) {
    const body = new FormData();
    body.set("file", file.files[0]);
    for (const [name, value] of fields) if (value) body.set(name, value);
    return upload("batches/outline", body);
  }

  const chosen = () => READ_WITH.map((name) => [name, form.elements[name].disabled ? "" : form.elements[name].value]);

  async function read() {
    // A choice that the last file allowed must not keep this one from being read.
    if (file.files[0] !== last.file) offer(worksheet, (await outlineOnce([])).worksheets);
    taskColumn.disabled = !!template.value.trim();
    const found = await outlineOnce(chosen());
    const before = taskColumn.value;
    for (const select of columns) offer(select, found.columns);
    taskColumn.options[0].text = found.task_column ? `By default, ${found.task_column}` : "Choose…";
    worksheet.closest(".field").hidden = worksheet.length <= 2;
    find("#sheet-fields").hidden = !found.columns.length && worksheet.length <= 2;
    taskColumn.closest(".field").hidden = !found.columns.length;
    return taskColumn.value === before ? found : outlineOnce(chosen());
  }

  /** A large sheet is sent again only if the answer may differ. */
  async function outlineOnce(fields) {
    const key = JSON.stringify(fields.filter(([, value]) => value));
    const [content] = file.files;
    if (content !== last.file || key !== last.key) last = { file: content, key, found: await outline(fields) };
    return last.found;
  }

  return read;
}

/** Keeps the first option, and the choice if it is still there. */
function offer(select, names) {
  const offered = [...select.options].slice(1).map(({ value }) => value);
  if (JSON.stringify(offered) === JSON.stringify(names)) return;
  const before = select.value;
  fill(
    select,
    select.options[0],
    names.map((value) => h("option", { value }, value)),
  );
  select.value = names.includes(before) ? before : "";
}

export function firstTasks({ first_tasks }) {
  const task = ([row, text]) => h("li", h("span.hint", `Row ${row}`), h("span.plain", text));
  return h("ol.first-tasks", { "aria-label": "The first tasks" }, Object.entries(first_tasks).map(task));
}
