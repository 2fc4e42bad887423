// How far a batch has come, for the list of batches and for a batch's page.

import { h } from "./dom.js";
import { number } from "./format.js";
import { words } from "./settings.js";

const STATUSES = {
  working: ["running", "Working"],
  waiting: ["waiting_input", "Waiting"],
  stopping: ["waiting_input", "Stopping"],
  stopped: ["waiting_input", "Stopped"],
  done: ["succeeded", "Done"],
  flawed: ["failed", "Done, with failures"],
};
// A summary's counts, and the state of the rows that each counts.
const PARTS = {
  succeeded: "succeeded",
  failed: "failed",
  waiting: "waiting_input",
  running: "running",
  queued: "queued",
  pending: "pending",
};

/** It starts no more rows, but some are still under way. */
export const isStopping = ({ status, summary }) => status === "working" && !!summary.stopped;

export function batchBadge(batch) {
  const isFlawed = batch.status === "done" && batch.summary.failed > 0;
  const [tone, label] = STATUSES[isStopping(batch) ? "stopping" : isFlawed ? "flawed" : batch.status];
  return h("span.badge", { class: tone }, label);
}

export function answered({ succeeded, rows }) {
  return `${number(succeeded)} of ${number(rows)} answered`;
}

/** All that it has spent, as a usage. Replaced runs count, and may be the only ones that called a model. */
export function spentBy({ summary, replaced_usage, spent_usd, spent_tokens }) {
  const parts = [summary.usage, replaced_usage];
  return {
    cost_usd: parts.some((part) => part.cost_usd === null) ? null : spent_usd,
    input_tokens: spent_tokens,
    output_tokens: 0,
    estimated: parts.some((part) => part.estimated),
  };
}

export function progressBar(batch) {
  const summary = countsOf(batch);
  const segment = ([count, state]) => {
    const element = h("span", { class: state });
    element.style.flexGrow = summary[count];
    return element;
  };
  return h("div.progress", { role: "img", "aria-label": answered(summary) }, present(summary).map(segment));
}

export function progressKey(batch) {
  const summary = countsOf(batch);
  const entry = ([count, state]) =>
    h("li", { class: state }, `${number(summary[count])} ${words.STATES[state].toLowerCase()}`);
  return h("ul.progress-key.hint", present(summary).map(entry));
}

const countsOf = ({ summary, queued }) => ({ ...summary, running: summary.running - queued, queued });
const present = (summary) => Object.entries(PARTS).filter(([count]) => summary[count]);
