"use strict";

const PAGE = 100;
const collator = new Intl.Collator(undefined, { numeric: true, sensitivity: "base" });

function sortValue(row, key) {
  const text = key === "task" ? row.querySelector(".task").textContent : row.dataset[key];
  return text === undefined || Number.isNaN(Number(text)) ? text : Number(text);
}

// Rows without a value come last in both directions, and numbers come before text.
function compare(one, other, direction) {
  if (one === undefined || other === undefined) return (one === undefined) - (other === undefined);
  if (typeof one !== typeof other) return typeof one === "number" ? -1 : 1;
  return direction * (typeof one === "number" ? one - other : collator.compare(one, other));
}

// Only a page of rows is in the document at a time, which keeps ten thousand of them quick.
function setUpRows(section) {
  const list = section.querySelector(".rows");
  const pager = section.querySelector(".pager");
  const search = section.querySelector("input");
  const sorters = section.querySelectorAll("[data-sort]");
  const filters = section.querySelectorAll("[data-filter]");
  const rows = [...list.children];
  const view = { order: rows, key: "", direction: 1, tag: "", limit: PAGE };

  function show(limit) {
    const words = search.value.trim().toLowerCase();
    const matching = view.order.filter(
      (row) =>
        (!view.tag || row.dataset.tags.split(" ").includes(view.tag)) &&
        (!words || row.textContent.toLowerCase().includes(words)),
    );
    const page = document.createDocumentFragment();
    list.replaceChildren();
    for (const row of matching.slice(0, limit)) page.append(row);
    list.append(page);
    const [shown, total] = [list.children.length, matching.length].map((count) => count.toLocaleString("en"));
    pager.querySelector("span").textContent = matching.length ? `Showing ${shown} of ${total}` : "No row matches.";
    pager.querySelector("button").hidden = matching.length <= limit;
    if (limit !== Infinity) view.limit = limit;
  }

  function sortBy(key) {
    view.direction = key === view.key ? -view.direction : 1;
    view.key = key;
    view.order = rows
      .map((row) => [sortValue(row, key), row])
      .sort(([one], [other]) => compare(one, other, view.direction))
      .map(([, row]) => row);
    for (const button of sorters) {
      const isActive = button.dataset.sort === key;
      button.setAttribute("aria-pressed", isActive);
      button.dataset.arrow = isActive ? (view.direction > 0 ? "↑" : "↓") : "";
    }
    show(PAGE);
  }

  function filterBy(tag) {
    view.tag = tag;
    for (const button of filters) button.setAttribute("aria-pressed", button.dataset.filter === tag);
    show(PAGE);
  }

  for (const button of sorters) {
    button.disabled = false;
    button.addEventListener("click", () => sortBy(button.dataset.sort));
  }
  for (const button of filters) button.addEventListener("click", () => filterBy(button.dataset.filter));
  search.addEventListener("input", () => show(PAGE));
  pager.querySelector("button").addEventListener("click", () => show(view.limit + 5 * PAGE));
  addEventListener("beforeprint", () => show(Infinity));
  addEventListener("afterprint", () => show(view.limit));
  sortBy("agreement");
  list.classList.add("paged");
  section.querySelector(".controls").hidden = pager.hidden = false;
}

document.querySelectorAll("#rows").forEach(setUpRows);

// Paper cannot be unfolded.
addEventListener("beforeprint", () => document.querySelector("details.task")?.setAttribute("open", ""));
