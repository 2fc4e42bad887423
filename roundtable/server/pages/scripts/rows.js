// A batch's rows as a table. The server sorts and filters, and the address keeps what was asked for.

import { get } from "./api.js";
import { arrange, fill, find, h, redraw } from "./dom.js";
import { badge, chance, number } from "./format.js";
import { coalesced, poll } from "./pacing.js";
import { root } from "./settings.js";

const PAGE = 50;
const LONG_CHARS = 30;
const ASKED = ["search", "show", "verdict", "sort", "descending", "offset"];
const FILTERS = {
  needed: "Need a review",
  accepted: "Accepted",
  disputed: "Seats disagree",
  unsupported: "Not borne out by a quote",
  unreviewed: "Not reviewed",
  reviewed: "Reviewed",
  corrected: "Corrected",
  answered: "Answered",
  waiting: "Waiting",
  failed: "Failed",
  unfinished: "Not finished",
};
const REVIEWS = {
  needed: ["waiting_input", "Needed"],
  accepted: ["pending", "Accepted"],
  confirmed: ["succeeded", "Confirmed"],
  corrected: ["person", "Corrected"],
};
const TINTS = { disputed: "The seats disagree", unsupported: "No quote bears this out" };

/** Returns a function that reads the rows anew. */
export function showRows(box, batchId) {
  const address = new URL(location);
  const asked = () => Object.fromEntries([...address.searchParams].filter(([name]) => ASKED.includes(name)));
  const status = find(".loading", box);

  async function load() {
    const query = asked();
    const listing = await get(`batches/${batchId}/listing`, { ...query, limit: PAGE });
    if (JSON.stringify(query) !== JSON.stringify(asked())) return; // A newer request follows.
    if (Number(query.offset) > 0 && !listing.rows.length) return ask({});
    status.hidden = listing.total > 0;
    drawFilters(box, listing, query);
    drawTable(box, listing, query, batchId);
    drawPager(box, listing, query);
  }

  function onRefusal(error) {
    Object.assign(fill(status, error.message), { className: "error", hidden: false });
    if (error.status === 422 && Object.keys(asked()).length) ask(Object.fromEntries(ASKED.map((name) => [name, null])));
  }

  const refresh = coalesced(load, { onRefusal });

  function ask(changes) {
    for (const [name, value] of Object.entries({ offset: null, ...changes })) {
      if (value) address.searchParams.set(name, value);
      else address.searchParams.delete(name);
    }
    history.replaceState(history.state, "", address);
    refresh();
  }

  const form = find("form", box);
  form.elements.search.value = asked().search ?? "";
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => ask({ [target.name]: target.value }));
  find("#least-sure").addEventListener("click", () => {
    ask({ sort: null, descending: null });
    find(".sheet", box).focus();
  });
  box.addEventListener("click", ({ target }) => {
    const { sort, step } = target.closest("button")?.dataset ?? {};
    if (sort !== undefined) ask({ sort, descending: asked().sort === sort && !asked().descending });
    if (step) {
      ask({ offset: Math.max(0, Number(asked().offset ?? 0) + step * PAGE) });
      box.scrollIntoView();
    }
  });
  poll(refresh, 2000);
  return refresh;
}

function drawFilters(box, { total, counts, verdicts, has_vote }, query) {
  const { show, verdict } = find("form", box).elements;
  const filters = Object.entries(FILTERS).filter(([name]) => counts[name] || name === query.show);
  const labelled = (label, count = 0) => `${label} (${number(count)})`;
  offer(show, query.show, [
    ["", labelled("All rows", total)],
    ...filters.map(([name, label]) => [name, labelled(label, counts[name])]),
  ]);
  offer(verdict, query.verdict, [
    ["", "Any verdict"],
    ...Object.entries(verdicts).map(([name, count]) => [name, labelled(name, count)]),
  ]);
  verdict.hidden = verdict.length === 1;

  const { answered = 0, reviewed = 0, needed, accepted } = counts;
  const facts = [
    `${number(reviewed)} of ${number(answered)} reviewed`,
    accepted && `${number(accepted)} accepted`,
    needed && `${number(needed)} still to review`,
  ];
  find("#reviewed").textContent = answered ? facts.filter(Boolean).join(" · ") : "";
  find("#next-steps").hidden = !answered;
  for (const link of box.querySelectorAll("[data-needs-vote]")) link.hidden = !has_vote;
}

// New options would close the list while a person chooses from it, so those that are there only get new labels.
function offer(select, chosen, entries) {
  const known = new Map([...select.options].map((option) => [option.value, option]));
  const option = ([value, label]) => redraw(known.get(value) ?? h("option", { value }), label, String);
  arrange(select, entries.map(option));
  if (select.value !== (chosen ?? "")) select.value = chosen ?? "";
}

function drawTable(box, { columns, rows, total }, query, batchId) {
  const head = redraw(find("thead", box), columns, () => h("tr", columns.map(header)));
  columns.forEach(({ key }, place) => {
    const direction = query.descending ? "descending" : "ascending";
    head.rows[0].cells[place].ariaSort = key === query.sort ? direction : null;
  });
  const isLong = ({ key }) => rows.some(({ cells }) => cells[key]?.length > LONG_CHARS);
  const shapes = columns.map((column) => ({ ...column, isLong: isLong(column) }));
  const body = find("tbody", box);
  const known = new Map([...body.rows].map((line) => [line.dataset.number, line]));
  const lineOf = (row) => {
    const line = known.get(`${row.number}`) ?? h("tr", { "data-number": row.number });
    return redraw(line, [row, shapes], () => shapes.map((column) => cell(row, column, batchId)));
  };
  arrange(body, rows.map(lineOf));
  find(".sheet", box).hidden = !rows.length;
  find(".empty", box).hidden = rows.length > 0 || !total;
}

function header({ key, title, is_sortable }) {
  return h("th", { scope: "col" }, is_sortable ? h("button", { "data-sort": key }, h("bdi", title)) : title);
}

function cell(row, { key, kind, title, isLong }, batchId) {
  if (kind === "number") return h("th", { scope: "row" }, rowLink(row, batchId));
  if (key === "rt_review") return h("td.state", state(row));
  const tint = row.tints[key];
  const text = key === "rt_confidence" && row.cells[key] ? chance(Number(row.cells[key])) : row.cells[key];
  const classes = [kind, isLong && "long", key === "rt_verdict" && "strong"].filter(Boolean).join(" ");
  const mark = tint && h("span.unseen", ` (${TINTS[tint]})`);
  const shown = text ?? (tint && "not reported");
  const content = shown && h("div", { dir: "auto", class: tint, title: TINTS[tint] }, shown, mark);
  return h("td", { class: classes, "data-title": title }, content);
}

function rowLink({ number: place, run_id, status }, batchId) {
  if (!run_id) return `${place}`;
  const isAnswered = status === "succeeded";
  const href = root + (isAnswered ? `batches/${batchId}/review?run=${run_id}` : `runs/${run_id}`);
  return h("a", { href, "aria-label": `${isAnswered ? "Review" : "Open"} row ${place}` }, `${place}`);
}

function state({ status, error, cells }) {
  if (status !== "succeeded") return [badge(status), error && h("p.hint", { dir: "auto" }, error)];
  const [tone, label] = REVIEWS[cells.rt_review] ?? [];
  return label && h("span.badge", { class: tone }, label);
}

function drawPager(box, { rows, matching }, query) {
  const offset = Number(query.offset ?? 0);
  const order = query.sort ? "." : ", the least sure first.";
  const range = `${number(offset + 1)}–${number(offset + rows.length)} of ${number(matching)}${order}`;
  redraw(find("#shown-rows"), range, String);
  find("#least-sure").hidden = !query.sort;
  find(".pager", box).hidden = !rows.length;
  find(".pager .actions", box).hidden = matching <= PAGE;
  find("[data-step='-1']", box).disabled = offset === 0;
  find("[data-step='1']", box).disabled = offset + PAGE >= matching;
}
