// Runs as a list, with or without filters.

import { find, h } from "./dom.js";
import { badge, cost, excerpt, percent, time } from "./format.js";
import { listing, showItems } from "./listing.js";
import { me, root, words } from "./settings.js";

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

function summary({ id, task, status, table, user_id, created_at, usage, result, error, pauses, blocked_reason }) {
  const gist = result?.verdict ?? result?.answer ?? error?.message ?? pauses[0]?.question ?? blocked_reason ?? "";
  const facts = [
    typeof result?.agreement === "number" && `${words.AGREEMENT} ${percent(result.agreement)}`,
    user_id !== me.user_id && `by ${user_id}`,
    table,
    usage.cost_usd && cost(usage),
  ];
  return { id, status, created_at, task: excerpt(task, 240), gist: excerpt(gist, 160), facts: facts.filter(Boolean) };
}

function row({ id, status, created_at, task, gist, facts }) {
  return [
    h("a.title", { href: `${root}runs/${id}`, dir: "auto" }, task),
    badge(status),
    h("p.gist", { dir: "auto" }, gist),
    h(
      "p.hint",
      facts.map((fact) => [h("bdi", fact), " · "]),
      time(created_at),
    ),
  ];
}
