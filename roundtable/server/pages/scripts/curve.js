// A calibration's curve: how right the accepted rows are, as ever less sure ones are accepted.

import { h } from "./dom.js";
import { percent } from "./format.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [46, 440, 14, 204];
const TITLE = "Accuracy against the share of rows accepted";

export function curve({ measured, acceptance, accuracy: target }) {
  const points = measured.curve;
  const lowest = Math.min(target, ...points.map(({ accuracy }) => accuracy));
  const step = [0.01, 0.02, 0.05, 0.1, 0.2].find((size) => 1 - lowest < 5 * size) ?? 0.2;
  const steps = Math.min(5, Math.floor((1 - lowest) / step + 1e-9) + 1);
  const x = (share) => LEFT + share * (RIGHT - LEFT);
  const y = (accuracy) => TOP + ((1 - accuracy) / (steps * step)) * (BOTTOM - TOP);
  const level = (accuracy, name) => svg("path", { class: name, d: `M${LEFT} ${y(accuracy)}H${RIGHT}` });
  const levels = Array.from({ length: steps + 1 }, (_, place) => Math.abs(1 - place * step));
  const isAccepting = acceptance.threshold !== null;
  const drawing = svg(
    "svg",
    { viewBox: "0 0 464 248", role: "img", "aria-label": TITLE },
    isAccepting &&
      svg("rect", { class: "accepted", x: LEFT, y: TOP, width: x(acceptance.share) - LEFT, height: BOTTOM - TOP }),
    levels.map((at) => [level(at, "grid"), svg("text", { class: "before", x: LEFT - 6, y: y(at) }, percent(at))]),
    [0, 0.25, 0.5, 0.75, 1].map((at) => svg("text", { x: x(at), y: BOTTOM + 14 }, percent(at))),
    svg("text", { x: x(0.5), y: BOTTOM + 34 }, "Share of rows accepted, the surest first"),
    level(target, "target"),
    svg("polyline", { points: points.map(({ share, accuracy }) => `${x(share)},${y(accuracy)}`).join(" ") }),
    points.map(({ share, accuracy }) => {
      const title = svg("title", {}, `The surest ${percent(share)}: ${percent(accuracy, 1)} right`);
      return svg("circle", { cx: x(share), cy: y(accuracy), r: 3 }, title);
    }),
  );
  const key = h(
    "ul.hint",
    h("li.measured", "Right, among the labelled rows"),
    h("li.target", "Your target"),
    isAccepting && h("li.accepted", "Accepted"),
  );
  return h("figure.curve", h("figcaption", TITLE), drawing, key);
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}
