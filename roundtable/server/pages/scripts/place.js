// Keeping the reader's place, and telling them of what happens out of sight.

import { find, h } from "./dom.js";

const NOTICE_MS = 15_000;

/** Makes a change to the page, and scrolls so that the question under the pointer stays there. */
export function keepUnderPointer(change) {
  const card = find(".ask:hover");
  const before = card?.getBoundingClientRect().bottom;
  change();
  if (card?.matches(".ask") && card.isConnected) scrollBy(0, card.getBoundingClientRect().bottom - before);
}

/** If the element cannot be seen, offers a button that leads to it. */
export function pointTo(element, label) {
  const { top } = element.getBoundingClientRect();
  if (top >= 0 && top < innerHeight - 120) return;
  const button = h("button.primary.pointer", label, h("span", { "aria-hidden": "true" }, top < 0 ? "↑" : "↓"));
  button.onclick = () => {
    element.scrollIntoView();
    button.remove();
  };
  find(".pointer")?.remove();
  find("main").append(button);
  setTimeout(() => button.remove(), NOTICE_MS);
}
