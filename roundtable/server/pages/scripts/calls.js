// A tool call's arguments and diff, exactly as they are.

import { h } from "./dom.js";

// Characters that are invisible, or that reorder their neighbours, could disguise what is being approved.
const HIDDEN = /((?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/u;

export function exact(text) {
  return text.split(HIDDEN).map((part, place) => (place % 2 ? h("span.escape", codeOf(part)) : part));
}

export function asJson(value) {
  return JSON.stringify(value, (_, one) => (typeof one === "bigint" ? JSON.rawJSON(`${one}`) : one), 2);
}

/** With `foldLong`, a value of several lines is behind a click. */
export function argumentList(values, { foldLong = false } = {}) {
  if (typeof values === "string") return h("pre", exact(values));
  const rows = Object.entries(values).map(([name, value]) => {
    const isText = typeof value === "string" && value !== "";
    const shown = h("code", { class: !isText && "json" }, exact(isText ? value : asJson(value)));
    const lines = isText ? value.trimEnd().split("\n").length : 1;
    const folded = foldLong && lines > 2 && h("details", h("summary", `${lines} lines`), shown);
    return h("div", h("dt", exact(name)), h("dd", folded || shown));
  });
  return rows.length ? h("dl.arguments", rows) : h("p.hint", "No arguments");
}

export function diffView(diff) {
  let isInHunk = false;
  const lines = diff
    .replace(/\n$/, "")
    .split("\n")
    .map((line) => {
      isInHunk ||= line.startsWith("@@");
      const tag = isInHunk ? { "+": "ins", "-": "del", " ": "span" }[line[0]] : null;
      return h(tag ?? "span.place", exact(line), "\n");
    });
  return h("pre.diff", { tabindex: 0, role: "group", "aria-label": "The change to the file" }, lines);
}

function codeOf(character) {
  return `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
}
