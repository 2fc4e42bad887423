// A list from the API that stays fresh and loads more on request.

import { get } from "./api.js";
import { arrange, fill, find, h, redraw } from "./dom.js";
import { coalesced, poll } from "./pacing.js";

const PAGE = 50;

/** Shows a row for each item, and leaves the rows of unchanged ones alone. */
export function showItems(list, items, draw) {
  const rows = new Map([...list.children].map((row) => [row.dataset.id, row]));
  const rowOf = (item) => redraw(rows.get(item.id) ?? h("li", { "data-id": item.id }), item, draw);
  arrange(list, items.map(rowOf));
}

/**
 * `box` holds the list, its empty states and its button for more. `query` gives the filters, and `emptiness` the
 * state that no items mean. Returns a function that starts again from the first page.
 */
export function listing(box, path, { show, query = () => ({}), emptiness = () => "none" }) {
  const [list, more, status] = [".list", ".more", ".loading"].map((selector) => find(selector, box));
  let pages = 1;

  async function load() {
    const [asked, items] = [query(), []];
    let next = null;
    for (let count = 0; count === 0 || (next && count < pages); count += 1) {
      const page = await get(path, { ...asked, limit: PAGE, ...(next && { after: next }) });
      items.push(...page.items);
      next = page.next;
    }
    show(list, items);
    [more.hidden, status.hidden] = [!next, true];
    for (const state of box.querySelectorAll("[data-when]")) {
      state.hidden = items.length > 0 || state.dataset.when !== emptiness();
    }
  }

  const onRefusal = (error) => Object.assign(fill(status, error.message), { className: "error", hidden: false });
  const refresh = coalesced(load, { restMs: 200, onRefusal });
  const showPages = (count) => {
    pages = count;
    refresh();
  };
  more.addEventListener("click", () => showPages(pages + 1));
  poll(refresh, 3000);
  return () => showPages(1);
}
