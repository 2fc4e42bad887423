// The events that are a line in the discussion, and their words.

import { h } from "./dom.js";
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
  return remark("event", who, (words.ROUTES[route] ?? "decides") + (words.OVERRULED[source] ?? ""), reason);
}
