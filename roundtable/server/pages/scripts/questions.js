// A list of questions that follows the open pauses, and never disturbs one that is being answered.

import { announce, arrange, find } from "./dom.js";
import { Question } from "./question.js";

const RECEIPTS_KEPT = 3;

export class Questions {
  #element;
  #options;
  #cards = [];
  #groups = [];
  // A list that was read just before an answer still has its pause.
  #closed = new Set();

  /** `namesRuns` is for a list of several runs' questions. `onChange` gets the number of open cards. */
  constructor(element, { namesRuns, onChange }) {
    this.#element = element;
    this.#options = { namesRuns, onChange };
    element.addEventListener("pointerleave", () => this.#arrange());
    document.addEventListener("keydown", (event) => this.#onKey(event));
  }

  /** `groups` are lists of pauses that ask the same. */
  show(groups = this.#groups) {
    this.#groups = groups;
    const unmatched = new Set(this.#open);
    const cardOf = new Map(this.#open.flatMap((card) => card.pauses.map((pause) => [pause.id, card])));
    for (const group of groups) {
      const pauses = group.filter((pause) => !this.#closed.has(pause.id));
      const card = pauses.map((pause) => cardOf.get(pause.id)).find(Boolean);
      if (unmatched.delete(card)) card.update(pauses);
      else if (pauses.length) this.#add(pauses);
    }
    for (const card of unmatched) {
      if (card.state !== "open") continue;
      card.closeFromElsewhere();
      this.#rememberClosed(card);
    }
    this.#arrange();
  }

  get #open() {
    return this.#cards.filter(isOpen);
  }

  #add(pauses) {
    const { namesRuns } = this.#options;
    const onChange = (card) => this.#afterSending(card);
    const onDismiss = (card) => this.#dismiss(card);
    this.#cards.push(new Question(pauses, { namesRuns, onChange, onDismiss }));
    announce(`New question: ${pauses[0].question}`);
  }

  #afterSending(card) {
    if (!isOpen(card)) this.#rememberClosed(card);
    if (card.state === "answered") {
      announce("Answered.");
      if (card.element.contains(document.activeElement)) this.#focusAfter(card);
      // On a run's own page, the discussion shows the answer.
      if (!this.#options.namesRuns) this.#cards = this.#cards.filter((other) => other !== card);
    }
    this.show();
  }

  #rememberClosed(card) {
    for (const pause of card.pauses) this.#closed.add(pause.id);
    const others = this.#cards.filter((other) => !isOpen(other) && !other.unsent && other !== card);
    const old = others.slice(0, Math.max(0, others.length + 1 - RECEIPTS_KEPT));
    this.#cards = this.#cards.filter((other) => !old.includes(other));
  }

  #dismiss(card) {
    this.#focusAfter(card);
    this.#cards = this.#cards.filter((other) => other !== card);
    this.#arrange();
  }

  #focusAfter(card) {
    const next = this.#cards.slice(this.#cards.indexOf(card)).find(isOpen) ?? this.#open[0];
    (next?.element ?? find("main")).focus({ preventScroll: !next });
  }

  // The nearest deadline comes first. But while the list is in use, nothing moves, and new cards come last.
  #arrange() {
    if (!this.#element.matches(":hover, :focus-within")) this.#cards.sort(byUrgency);
    arrange(
      this.#element,
      this.#cards.map((card) => card.element),
    );
    this.#options.onChange?.(this.#open.length);
  }

  #onKey({ key, target, ctrlKey, metaKey, altKey, repeat }) {
    if (ctrlKey || metaKey || altKey || target.closest("textarea, select, dialog, input:not([type=radio])")) return;
    const cards = this.#open.map((card) => card.element);
    const place = cards.findIndex((card) => card.contains(target));
    if (key === "j" || key === "k") cards[Math.max(0, place + (key === "j" ? 1 : -1))]?.focus();
    if (/^[1-9]$/.test(key) && !repeat) cards[place]?.querySelectorAll("button.option")[key - 1]?.click();
  }
}

const isOpen = (card) => card.state === "open" || card.state === "sending";

function byUrgency(one, other) {
  const askedAt = (card) => Date.parse(card.pauses[0].created_at);
  return one.deadline - other.deadline || other.pauses.length - one.pauses.length || askedAt(one) - askedAt(other);
}
