// The row on the screen: what its keys do, and what the reviewer has said about it. The server draws it.

import { find } from "./dom.js";
import { Draft } from "./drafts.js";

export class Card {
  #fields;
  #current;
  // The doubtful fields for which no value has been picked yet.
  #open;

  constructor(element) {
    const { run, row, review } = element.dataset;
    Object.assign(this, { element, form: find("#decide", element), runId: run, name: row, before: JSON.parse(review) });
    this.#fields = [...element.querySelectorAll("[data-field]")];
    this.#open = new Set(this.#fields.filter((field) => "doubtful" in field.dataset));
    this.#mark([...this.#open][0] ?? this.#fields[0]);
    this.draft = new Draft(element, `review:${run}`);
    element.addEventListener("input", () => this.#showChange());
    element.addEventListener("focusin", ({ target }) => this.#mark(target.closest("[data-field]") ?? this.#current));
    element.addEventListener("change", ({ target }) => target.type === "radio" && this.#picked(target));
  }

  /** Does what a key stands for. False if it stands for nothing. */
  press(key) {
    const control = [...this.form.elements].find(({ dataset }) => dataset.key === key);
    if (control) control[control.type === "submit" ? "click" : "focus"]();
    else if (!this.#current) return false;
    else if (key === "j" || key === "k") this.#move(key === "j" ? 1 : -1);
    else if (key === "c") typedIn(this.#current).focus();
    else if (/^[1-9]$/.test(key) && !find(".verdict", this.form)) this.#pick(key - 1);
    else return false;
    return true;
  }

  /** The body for the API. `verdict` is that of the button that was pressed, if it was one. */
  said(verdict) {
    const { note, verdict: typed } = this.form.elements;
    const changes = this.#changes();
    // With no verdict and no data, the API would confirm the panel in the place of the earlier correction.
    const keepsData = this.before?.data && this.#fields.length;
    return {
      verdict: verdict ?? (typed?.value.trim() || this.before?.verdict) ?? null,
      data: changes.length || keepsData ? Object.fromEntries(changes) : (this.before?.data ?? null),
      note: note.value.trim() || null,
    };
  }

  #changes() {
    return this.#fields.flatMap((field) => {
      const picked = find(":checked", field);
      const text = typedIn(field).value.trim() || (picked.defaultChecked ? null : picked.value);
      return text === null ? [] : [[field.dataset.field, valueOf(text)]];
    });
  }

  #showChange() {
    for (const field of this.#fields) field.classList.toggle("typed", !!typedIn(field).value.trim());
    const isChanged = this.#changes().length > 0 || !!this.form.elements.verdict?.value.trim();
    find("[data-changed]", this.form).hidden = !isChanged;
    find("[data-unchanged]", this.form).hidden = isChanged;
  }

  #picked(radio) {
    typedIn(radio.closest("[data-field]")).value = "";
    this.draft.save();
    this.#showChange();
  }

  // Settling the last doubtful field saves the row, so a row with one doubt takes one key.
  #pick(place) {
    const radio = this.#current.querySelectorAll("[type=radio]")[place];
    if (!radio) return;
    radio.checked = true;
    this.#picked(radio);
    if (!this.#open.delete(this.#current)) return;
    const next = [...this.#open].find((field) => !typedIn(field).value.trim());
    if (next) next.focus();
    else this.press("y");
  }

  #move(step) {
    this.#fields[this.#fields.indexOf(this.#current) + step]?.focus();
  }

  #mark(field) {
    this.#current?.classList.remove("current");
    this.#current = field;
    field?.classList.add("current");
  }

  /** Once it is on the page. Brings the first doubtful field into sight, since the digits will act on it. */
  reveal() {
    this.#showChange(); // Its draft may hold one.
    if (this.#open.size && !find(".verdict", this.form)) this.#current.scrollIntoView({ block: "nearest" });
  }
}

const typedIn = (field) => find(".other input", field);

/** Text, which the server reads as the field's type, or JSON for a list or an object. */
function valueOf(text) {
  try {
    return /^[[{]/.test(text) ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}
