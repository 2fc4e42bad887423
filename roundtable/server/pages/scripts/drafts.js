// What is half typed outlives a reload, a closed tab and a lost login. It stays in this browser.

import { storagePrefix, withLocalStorage } from "./settings.js";

const KEPT_MS = 14 * 86_400_000;

export class Draft {
  #form;
  #key;

  /** Fills the form with what was left in it, and from then on saves each change. */
  constructor(form, name) {
    this.#form = form;
    this.#key = storagePrefix + name;
    this.restore();
    form.addEventListener("input", () => this.#save());
  }

  restore() {
    const saved = read(this.#key)?.values;
    if (!saved) return;
    for (const field of this.#fields) {
      const values = saved.filter(([name]) => name === field.name).map(([, value]) => value);
      if (isTick(field)) field.checked = values.includes(field.value);
      else if (values.length && accepts(field, values[0])) field.value = values[0];
    }
  }

  rename(name) {
    if (this.#key === storagePrefix + name) return;
    const wasSaved = read(this.#key);
    this.#key = storagePrefix + name;
    if (wasSaved) this.#save();
  }

  forget() {
    withLocalStorage((storage) => storage.removeItem(this.#key));
  }

  #save() {
    const values = this.#fields.filter((field) => field.checked || !isTick(field)).map((f) => [f.name, f.value]);
    withLocalStorage((storage) => storage.setItem(this.#key, JSON.stringify({ at: Date.now(), values })));
  }

  get #fields() {
    return [...this.#form.querySelectorAll(":is(input, textarea, select)[name]:not([type=file], [data-unsaved])")];
  }
}

export const hasDraft = (name) => !!read(storagePrefix + name);

export function forgetDrafts({ olderThanMs = KEPT_MS } = {}) {
  withLocalStorage((storage) => {
    for (const key of Object.keys(storage)) {
      if (key.startsWith(storagePrefix) && Date.now() - read(key).at >= olderThanMs) storage.removeItem(key);
    }
  });
}

const isTick = (field) => field.type === "radio" || field.type === "checkbox";
const accepts = (field, value) => !field.options || [...field.options].some((option) => option.value === value);
const read = (key) => withLocalStorage((storage) => JSON.parse(storage.getItem(key)));
