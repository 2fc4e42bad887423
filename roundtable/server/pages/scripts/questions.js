// A list of questions that follows the open pauses, and never disturbs one that is being answered.

import { get } from "./api.js";
import { announce, arrange, find } from "./dom.js";
import { draftsOf, forgetDraft } from "./drafts.js";
import { keepUnderPointer } from "./place.js";
import { Question } from "./question.js";

const RECEIPTS_KEPT = 3;
// A digit that comes sooner after the focus has moved on was meant for the question before.
const READING_MS = 700;
const hasNoPointer = matchMedia("(hover: none)");

export class Questions {
  #element;
  #options;
  #cards = [];
  #groups = [];
  // A list that was read just before an answer still has its pause.
  #closed = new Set();
  #focusMovedAt = -Infinity;
  #isFirstList = true;

  /** With `runId` it lists one run's questions, whose drafts are its own. `onChange` gets the number of open cards. */
  constructor(element, { runId, onChange }) {
    this.#element = element;
    this.#options = { namesRuns: !runId, draftPrefix: `reply:${runId ?? "inbox"}:`, onChange };
    element.addEventListener("pointerleave", ({ pointerType }) => pointerType === "touch" || this.#tidy());
    document.addEventListener("keydown", (event) => this.#onKey(event));
  }

  /** `groups` are lists of pauses that ask the same. */
  show(groups = this.#groups) {
    this.#groups = groups;
    keepUnderPointer(() => this.#follow(groups));
    if (this.#isFirstList) this.#showUnsent(groups);
    this.#isFirstList = false;
  }

  #follow(groups) {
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
    this.#cards.push(this.#cardFor(pauses));
    announce(`New question: ${pauses[0].question}`);
  }

  #cardFor(pauses) {
    return new Question(pauses, {
      ...this.#options,
      onChange: (card) => this.#afterSending(card),
      onDismiss: (card) => this.#dismiss(card),
      isInUse: (card) => (hasNoPointer.matches ? card.state === "gone" : this.#isPointedAt),
    });
  }

  get #isPointedAt() {
    return !hasNoPointer.matches && this.#element.matches(":hover");
  }

  // What was typed for questions that closed while this page was not open.
  async #showUnsent(groups) {
    const { draftPrefix } = this.#options;
    const open = new Set(groups.flat().map(({ id }) => id));
    for (const id of draftsOf(draftPrefix).filter((id) => !open.has(id))) {
      const pause = await get(`pauses/${id}`).catch(() => null);
      if (!pause || pause.status === "open") continue;
      const card = this.#cardFor([pause]);
      this.#cards.push(card);
      const closing = card.closeFromElsewhere();
      if (card.unsent) this.#arrange();
      await closing;
      if (card.unsent) continue;
      forgetDraft(draftPrefix + id);
      this.#remove([card]);
    }
  }

  #afterSending(card) {
    if (!isOpen(card)) this.#rememberClosed(card);
    if (card.state === "answered") {
      announce("Answered.");
      if (card.element.contains(document.activeElement)) this.#focusAfter(card);
      // On a run's own page, the discussion shows the answer.
      const isLast = !this.#open.length;
      if (!this.#options.namesRuns && (isLast || !this.#isPointedAt)) this.#remove([card]);
      if (hasNoPointer.matches) this.#tidy();
    }
    this.show();
  }

  #rememberClosed(card) {
    for (const pause of card.pauses) this.#closed.add(pause.id);
    if (!this.#isPointedAt && !hasNoPointer.matches) this.#tidy(card);
  }

  // Cards may move now, so each takes its own height again, and old receipts go.
  #tidy(newest) {
    for (const { element } of this.#cards) element.style.minHeight = "";
    const receipts = this.#cards.filter((card) => !isOpen(card) && !card.unsent && card !== newest);
    this.#remove(receipts.slice(0, Math.max(0, receipts.length + !!newest - RECEIPTS_KEPT)));
  }

  #dismiss(card) {
    this.#focusAfter(card);
    this.#remove([card]);
  }

  #remove(cards) {
    this.#cards = this.#cards.filter((card) => !cards.includes(card));
    this.#arrange();
  }

  #focusAfter(card) {
    const next = this.#cards.slice(this.#cards.indexOf(card)).find(isOpen) ?? this.#open[0];
    (next?.element ?? find("main")).focus({ preventScroll: !next || this.#isPointedAt });
    this.#focusMovedAt = performance.now();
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

  #onKey({ key, target, ctrlKey, metaKey, altKey, repeat, timeStamp }) {
    if (ctrlKey || metaKey || altKey || target.closest("textarea, select, dialog, input:not([type=radio])")) return;
    const cards = this.#open.map((card) => card.element);
    const place = cards.findIndex((card) => card.contains(target));
    if (key === "j" || key === "k") {
      cards[Math.max(0, place + (key === "j" ? 1 : -1))]?.focus();
      this.#focusMovedAt = -Infinity;
    }
    const isMeant = !repeat && timeStamp - this.#focusMovedAt > READING_MS;
    if (/^[1-9]$/.test(key) && isMeant) cards[place]?.querySelectorAll("button.option")[key - 1]?.click();
  }
}

const isOpen = (card) => card.state === "open" || card.state === "sending";

function byUrgency(one, other) {
  const askedAt = (card) => Date.parse(card.pauses[0].created_at);
  return one.deadline - other.deadline || other.pauses.length - one.pauses.length || askedAt(one) - askedAt(other);
}
