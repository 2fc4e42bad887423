// The events that are a line in the discussion, and their words.

import { h } from "./dom.js";
import { words } from "./settings.js";

const REMARKS = {
  "intent.routed": ({ route, source, reason }, who) => {
    if (source === "caller" || source === "table") return null;
    return remark("note", who, (words.ROUTES[route] ?? "decides") + (words.OVERRULED[source] ?? ""), reason);
  },
  "direct.skipped": () => remark("note", null, "A direct answer could not serve, so every seat is asked"),
  "session.escalated": () => remark("note", null, "After a direct answer, the conversation goes to the panel"),
  "run.interjected": ({ text }) => remark("person", null, "A note for the table", text),
  "run.recovered": () => remark("note", null, "The run goes on after an interruption"),
  "run.resumed": ({ reason }) => (reason === "retry" ? remark("note", null, "The run is resumed") : null),
  "run.retrying": ({ message }) => remark("trouble", null, "An attempt failed, and another follows", message),
  "validation.failed": ({ reason }) => remark("trouble", null, "The result failed its checks", reason),
  "run.failed": ({ message }) => remark("trouble", null, "The run failed", message),
  "run.cancelled": () => remark("trouble", null, "The run was stopped"),
};

/** Null for any other event. */
export function remarkOn({ type, data, agent_id }) {
  return REMARKS[type]?.(data, agent_id) ?? null;
}

export function remark(kind, who, deed, detail) {
  const heading = who ? [h("b", h("bdi", who)), ` ${deed}`] : h("b", deed);
  return h("li.remark", { class: kind }, h("p", heading), detail ? h("p.plain", detail) : null);
}
