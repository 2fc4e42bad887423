// What a person answered, in the words of the buttons that they pressed.

import { asJson } from "./calls.js";
import { dollars, number } from "./format.js";

const RULINGS = {
  approval: { approve: "approved", reject: "rejected" },
  unknown_outcome: { approve: "run again", reject: "skipped" },
};
const REFUSALS = { clarification: "go on without an answer", elicitation: "declined", budget: "stop here" };

/** The answer is as a pause or a `pause.answered` event has it. */
export function replyTo({ kind, url }, { action, answer, data, decisions }) {
  const ruling = ({ decision, reason }) => RULINGS[kind][decision] + (reason && ` (${reason})`);
  if (decisions?.length) return decisions.map(ruling).join(", ");
  if (action === "decline") return REFUSALS[kind];
  if (kind === "budget") return `a cap of ${amount(data)}`;
  return (!url && answer) || entries(data ?? {}) || "done";
}

function amount({ max_cost_usd, max_total_tokens }) {
  return max_cost_usd ? dollars(max_cost_usd) : `${number(max_total_tokens)} tokens`;
}

function entries(data) {
  const entry = ([name, value]) => `${name}: ${typeof value === "string" ? value : asJson(value)}`;
  return Object.entries(data).map(entry).join(", ");
}
