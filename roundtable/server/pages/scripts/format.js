// Numbers, times and states in words.

import { h } from "./dom.js";
import { words } from "./settings.js";

const UNITS = { day: 86_400, hour: 3600, minute: 60 };
const relative = new Intl.RelativeTimeFormat("en");

export const number = (value) => value.toLocaleString("en");
// Python rounds a half to the even number, and both must show five of eight alike.
export const percent = (share, places = 0) =>
  share.toLocaleString("en", { style: "percent", roundingMode: "halfEven", minimumFractionDigits: places });
/** A confidence, never rounded up to certainty. */
export const chance = (confidence) => percent(Math.min(confidence, 0.99));
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const speaker = ({ scope, agent_id }) => [...scope, agent_id].filter(Boolean).join("/");
export const excerpt = (text, length) => (text.length > length ? `${text.slice(0, length).trimEnd()}…` : text);
export const badge = (status) => h("span.badge", { class: status }, words.STATES[status]);
export const avatar = (name) => h("span.avatar", { "aria-hidden": "true" }, [...name][0]);

export function dollars(amount) {
  if (amount < 0.0001) return amount ? "under $0.0001" : "$0";
  const places = amount >= 1 ? 2 : 4;
  return `$${amount.toLocaleString("en", { minimumFractionDigits: places, maximumFractionDigits: places })}`;
}

export function cost(usage) {
  if (usage.cost_usd === null) return "unknown";
  return (usage.estimated && usage.cost_usd >= 0.0001 ? "≈" : "") + dollars(usage.cost_usd);
}

export function tokens(usage) {
  return (usage.estimated ? "≈" : "") + number(usage.input_tokens + usage.output_tokens);
}

export function duration(seconds) {
  const [unit, size] = unitFor(seconds) ?? ["second", 1];
  return counted(Math.round(seconds / size), unit);
}

/** "3 minutes ago" or "in 2 hours". frame.js keeps it true. */
export function time(datetime, attributes = {}) {
  return updateTime(h("time", { datetime, ...attributes }));
}

export function updateTime(element) {
  const at = new Date(element.dateTime);
  const seconds = (at - Date.now()) / 1000;
  const [unit, size] = unitFor(Math.abs(seconds)) ?? [];
  const soon = element.hasAttribute("data-deadline") ? "within a minute" : "just now";
  element.textContent = unit ? relative.format(Math.round(seconds / size), unit) : soon;
  element.title = at.toLocaleString();
  element.classList.toggle("near", seconds < UNITS.hour);
  return element;
}

/** As in reports. */
export function figure(label, value, hint) {
  return h("div", h("dt", label), h("dd", value), hint ? h("dd.hint", hint) : null);
}

function unitFor(seconds) {
  return Object.entries(UNITS).find(([, size]) => seconds >= size);
}
