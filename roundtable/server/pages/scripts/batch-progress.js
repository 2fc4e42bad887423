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
};
// A summary's counts, and the state of the rows that each counts.
const PARTS = {
  succeeded: "succeeded",
  failed: "failed",
  waiting: "waiting_input",
  running: "running",
  pending: "pending",
};

/** It starts no more rows, but some are still under way. */
export const isStopping = ({ status, summary }) => status === "working" && !!summary.stopped;

export function batchBadge(batch) {
  const [tone, label] = STATUSES[isStopping(batch) ? "stopping" : batch.status];
  return h("span.badge", { class: tone }, label);
}

export function answered({ succeeded, rows }) {
  return `${number(succeeded)} of ${number(rows)} answered`;
}

export function progressBar(summary) {
  const segment = ([count, state]) => {
    const element = h("span", { class: state });
    element.style.flexGrow = summary[count];
    return element;
  };
  return h("div.progress", { role: "img", "aria-label": answered(summary) }, present(summary).map(segment));
}

export function progressKey(summary) {
  const entry = ([count, state]) =>
    h("li", { class: state }, `${number(summary[count])} ${words.STATES[state].toLowerCase()}`);
  return h("ul.progress-key.hint", present(summary).map(entry));
}

const present = (summary) => Object.entries(PARTS).filter(([count]) => summary[count]);
