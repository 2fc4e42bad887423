// What is half typed outlives a reload, a closed tab and a lost login. It stays in this browser.

import { storagePrefix, withLocalStorage, withSessionStorage } from "./settings.js";

const KEPT_MS = 14 * 86_400_000;

// Logging out removes all drafts. Another tab then keeps its own in `sessionStorage`, which ends with that tab.
const logouts = new BroadcastChannel(`${storagePrefix}logout`);
const inUse = new Set();
logouts.onmessage = () => inUse.forEach((draft) => draft.save(withSessionStorage));

export class Draft {
  #form;
  #key;

  /** Fills the form with what was left in it, and from then on saves each change. */
  constructor(form, name) {
    this.#form = form;
    this.#key = storagePrefix + name;
    this.restore();
    form.addEventListener("input", () => this.save());
  }

  restore() {
    const saved = read(this.#key)?.values;
    if (!saved) return;
    inUse.add(this);
    for (const field of this.#fields) {
      const values = saved.filter(([name]) => name === field.name).map(([, value]) => value);
      if (isTick(field)) field.checked = values.includes(field.value);
      else if (values.length && accepts(field, values[0])) field.value = values[0];
    }
  }

  rename(name) {
    if (this.#key === storagePrefix + name) return;
    const wasInUse = inUse.has(this);
    if (wasInUse) this.forget();
    this.#key = storagePrefix + name;
    if (wasInUse) this.save();
  }

  forget() {
    inUse.delete(this);
    remove(this.#key);
  }

  save(withStorage = withLocalStorage) {
    inUse.add(this);
    const values = this.#fields.filter((field) => field.checked || !isTick(field)).map((f) => [f.name, f.value]);
    withStorage((storage) => storage.setItem(this.#key, JSON.stringify({ at: Date.now(), values })));
  }

  get #fields() {
    return [...this.#form.querySelectorAll(":is(input, textarea, select)[name]:not([type=file], [data-unsaved])")];
  }
}

/** The rest of each draft's name that begins with `start`. */
export function draftsOf(start) {
  const prefix = storagePrefix + start;
  return storedKeys().flatMap((key) => (key.startsWith(prefix) ? key.slice(prefix.length) : []));
}

export const forgetDraft = (name) => remove(storagePrefix + name);

export function forgetOldDrafts(olderThanMs = KEPT_MS) {
  for (const key of storedKeys()) if (Date.now() - read(key)?.at >= olderThanMs) remove(key);
}

export function forgetDraftsAtLogout() {
  forgetOldDrafts(0);
  logouts.postMessage(null);
}

const isTick = (field) => field.type === "radio" || field.type === "checkbox";
const accepts = (field, value) => !field.options || [...field.options].some((option) => option.value === value);
const inBoth = (use) => [withLocalStorage(use), withSessionStorage(use)];
const read = (key) => inBoth((storage) => JSON.parse(storage.getItem(key))).find(Boolean);
const remove = (key) => inBoth((storage) => storage.removeItem(key));
const storedKeys = () => [...new Set(inBoth(Object.keys).flat())].filter((key) => key?.startsWith(storagePrefix));
