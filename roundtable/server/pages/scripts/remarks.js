// The events that are a line in the discussion, and what a person answered.

import { asJson } from "./calls.js";
import { h } from "./dom.js";
import { dollars, excerpt, number } from "./format.js";
import { formatted } from "./markdown.js";
import { words } from "./settings.js";

/** Like `describe` in the reports' wording, whose words it uses. Null for an event that needs no line. */
export function remarkOn({ type, data, agent_id }) {
  if (type === "intent.routed") return routeRemark(data, agent_id);
  const [tone, ...texts] = words.EVENTS[`${type} ${data.reason}`] ?? words.EVENTS[type] ?? [];
  const filledIn = (text) => text.replace(/\{(\w+)\}/g, (_, name) => data[name]);
  return tone ? remark(tone, null, ...texts.map(filledIn)) : null;
}

export function remark(tone, who, headline, detail) {
  const heading = who ? [h("b", h("bdi", who)), ` ${headline}`] : h("b", headline);
  return h("li.remark", { class: tone }, h("p", heading), detail ? h("p.plain", detail) : null);
}

function routeRemark({ route, source, reason }, who) {
  if (source === "caller" || source === "table") return null;
  const headline = (words.ROUTES[route] ?? "decides") + (words.OVERRULED[source] ?? "");
  return remark("event", who, headline, reason && formatted(reason, { inline: true }));
}

/** Only a clarification is Markdown. */
export function questionInBrief({ kind, question }) {
  const text = excerpt(question, 160);
  return kind === "clarification" ? formatted(text, { inline: true }) : h("bdi", text);
}

const RULINGS = {
  approval: { approve: "approved", reject: "rejected" },
  unknown_outcome: { approve: "run again", reject: "skipped" },
};
const REFUSALS = { clarification: "go on without an answer", elicitation: "declined", budget: "stop here" };

/** What a person answered, in the words of the buttons. It reads a pause or a `pause.answered` event. */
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
