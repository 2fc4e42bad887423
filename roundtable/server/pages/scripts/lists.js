// Lists from the API that stay fresh and load more on request, and the list of runs.

import { get } from "./api.js";
import { arrange, fill, find, h, redraw } from "./dom.js";
import { badge, cost, counted, excerpt, percent, time } from "./format.js";
import { coalesced, poll } from "./pacing.js";
import { questionInBrief } from "./remarks.js";
import { me, root, words } from "./settings.js";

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
  const more = find(".more", box);
  const status = find(".loading", box);
  // The Back button returns to as many pages as there were, and to the place in them.
  let { pages = 1, top } = history.state?.[box.id] ?? {};
  const remember = () => history.replaceState({ ...history.state, [box.id]: { pages, top: scrollY } }, "");
  box.addEventListener("click", remember);
  addEventListener("pagehide", remember);

  async function load() {
    const asked = query();
    const items = [];
    let next = null;
    for (let count = 0; count === 0 || (next && count < pages); count += 1) {
      const page = await get(path, { ...asked, limit: PAGE, ...(next && { after: next }) });
      items.push(...page.items);
      next = page.next;
    }
    show(find(".list", box), items);
    more.hidden = !next;
    status.hidden = true;
    if (top) scrollTo({ top });
    top = null;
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

/** A row's last line. Facts that are missing are left out. */
export function factsLine(facts, createdAt) {
  const parts = facts.filter(Boolean).map((fact) => [h("bdi", fact), " · "]);
  return h("p.hint", parts, time(createdAt));
}

export function showRuns(list, runs) {
  showItems(list, runs.map(summary), row);
}

/** The filters are kept in the address, so a search can be reloaded and shared. `fixed` ones always apply. */
export function filteredRuns(box, fixed = {}) {
  const form = find("form", box);
  const address = new URL(location);
  for (const field of form.elements) field.value = address.searchParams.get(field.name) ?? "";
  const chosen = () => Object.fromEntries([...new FormData(form)].filter(([, value]) => value.trim()));
  const restart = listing(box, "runs", {
    show: showRuns,
    query: () => ({ ...chosen(), ...fixed }),
    emptiness: () => (Object.keys(chosen()).length ? "unmatched" : "none"),
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target: { name, value } }) => {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
    history.replaceState(null, "", address);
    restart();
  });
}

function summary(run) {
  const { id, task, status, table, user_id, created_at, usage, result, error, pauses, blocked_reason } = run;
  const gist = result?.verdict ?? result?.answer ?? error?.message ?? blocked_reason ?? "";
  const pause = pauses[0] && { kind: pauses[0].kind, question: pauses[0].question };
  const facts = [
    typeof result?.agreement === "number" && agreementOf(result),
    result?.warnings.length && counted(result.warnings.length, "warning"),
    user_id !== me.user_id && `by ${user_id}`,
    run.forked_from && "a fork",
    table,
    usage.cost_usd && cost(usage),
  ];
  return {
    id,
    status,
    created_at,
    task: excerpt(task, 240),
    gist: excerpt(onOneLine(gist), 160),
    pause,
    facts,
  };
}

/** Within a line, a list's dashes would look like minus signs. */
const onOneLine = (text) => text.replace(/^- (?=.*\n- )/, "").replaceAll("\n- ", " · ");

function agreementOf({ agreement, tally, warnings }) {
  const caveats = [
    tally?.tied && "tied",
    tally?.counted_by === "chair" && !warnings.includes(words.NO_DISSENT_LINE) && "as the chair judged",
    tally?.abstained.length && `${tally.abstained.length} abstained`,
    tally?.absent.length && `${tally.absent.length} absent`,
    tally?.spared.length && `${tally.spared.length} spared`,
  ].filter(Boolean);
  return `${words.AGREEMENT} ${percent(agreement)}${caveats.length ? ` (${caveats.join(", ")})` : ""}`;
}

function row({ id, status, created_at, task, gist, pause, facts }) {
  return [
    h("a.title", { href: `${root}runs/${id}`, dir: "auto" }, task),
    badge(status),
    h("p.gist", { dir: "auto" }, pause ? questionInBrief(pause) : gist),
    factsLine(facts, created_at),
  ];
}
