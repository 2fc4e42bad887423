// The calibration of a new batch: one that its page has handed over, or a file.

import { fill, find, h } from "./dom.js";
import { storagePrefix, withSessionStorage } from "./settings.js";

const STORED_AS = `${storagePrefix}calibration`;

export function handOver(given) {
  withSessionStorage((storage) => storage.setItem(STORED_AS, JSON.stringify(given)));
}

/** Keeps the form's field `calibration`. Returns a function that drops the calibration. */
export function setUpCalibration(form) {
  const { calibration: field, table, model } = form.elements;
  const notice = find("#calibration", form);
  const picker = find("#calibration-file", form);
  const changed = (control) => control.dispatchEvent(new Event("change", { bubbles: true }));

  function use(text, description) {
    const remove = h("button.link", { type: "button" }, "Go without it");
    remove.onclick = drop;
    fill(notice, h("bdi", description), " ", remove).hidden = !text;
    field.value = text;
    changed(field);
  }

  function drop() {
    withSessionStorage((storage) => storage.removeItem(STORED_AS));
    picker.value = "";
    use("", "");
  }

  picker.addEventListener("change", async () => {
    const [file] = picker.files;
    if (file) use(await file.text(), `With the calibration in ${file.name}.`);
  });

  const given = withSessionStorage((storage) => JSON.parse(storage.getItem(STORED_AS)));
  if (given) {
    table.value = given.table;
    changed(find("[name=table]:checked", form));
    if ([...model.options].some(({ value }, place) => place > 1 && value === given.model)) model.value = given.model;
    else model.value = "";
    use(JSON.stringify(given.calibration), `With the calibration of ${given.origin}: ${given.calibration.findings[0]}`);
  }
  return () => withSessionStorage((storage) => storage.removeItem(STORED_AS));
}
