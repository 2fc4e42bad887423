// One of a flow's steps: a function with its result, or a table with its discussion.

import { exact } from "./calls.js";
import { fill, h } from "./dom.js";
import { excerpt } from "./format.js";

const BADGES = { working: ["running", "running"], failed: ["failed", "failed"] };

export class Step {
  element = h("details.call.step");
  #summary = h("summary");
  #outcome = h("div");
  #known = {};

  /** `inner` is the timeline of the step's table, if it is one. */
  constructor(inner) {
    this.inner = inner;
    this.element.open = Boolean(inner);
    fill(this.element, this.#summary, inner?.element, this.#outcome);
  }

  take({ type, data }) {
    this.#known = data;
    this.setState({ "step.started": "working", "step.completed": "done", "step.failed": "failed" }[type]);
    const isText = type === "step.completed" && !this.inner;
    fill(
      this.#outcome,
      isText && h("pre", { tabindex: 0 }, exact(data.result)),
      type === "step.failed" && h("p.error", { dir: "auto" }, data.message),
    );
  }

  setState(state, label) {
    const { step, kind, name, verdict, result, message } = this.#known;
    const isNamed = ![step, "table", "<lambda>"].includes(name);
    const what = isNamed && (kind === "table" ? `table ${name}` : `${name}()`);
    const gist = excerpt(verdict ?? result ?? message ?? "", 80);
    const [tone, words] = state === "held" ? ["", label] : (BADGES[state] ?? []);
    this.element.dataset.state = this.state = state;
    fill(
      this.#summary,
      h("code", step),
      words && h("span.badge", { class: tone }, words),
      h("bdi.hint", [what, gist].filter(Boolean).join(" → ")),
    );
  }
}
