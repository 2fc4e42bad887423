import { answered, batchBadge, progressBar, spentBy } from "./batch-progress.js";
import { find, h } from "./dom.js";
import { cost } from "./format.js";
import { factsLine, listing, showItems } from "./lists.js";
import { me, root } from "./settings.js";

function row(batch) {
  const { id, name, summary, user_id } = batch;
  const spent = spentBy(batch);
  const facts = [answered(summary), user_id !== me.user_id && `by ${user_id}`, spent.cost_usd && cost(spent)];
  return [
    h("a.title", { href: `${root}batches/${id}`, dir: "auto" }, name),
    batchBadge(batch),
    progressBar(batch),
    factsLine(facts, batch.created_at),
  ];
}

function showLocal(list, batches) {
  find("#local").hidden = !batches.length;
  showItems(list, batches, row);
}

listing(find("#batches"), "batches", { show: (list, batches) => showItems(list, batches, row) });
listing(find("#local"), "batches", { show: showLocal, query: () => ({ is_local: true }) });
