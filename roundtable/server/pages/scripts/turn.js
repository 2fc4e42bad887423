// One agent's turn: its tool calls, its text as it is written, and the position that it comes to.

import { argumentList, exact } from "./calls.js";
import { fill, h } from "./dom.js";
import { avatar, excerpt, number } from "./format.js";
import { Prose } from "./markdown.js";
import { words } from "./settings.js";

const TROUBLED = ["error", "rejected", "refused", "unknown"];

export class Turn {
  prose;
  /** "waiting" for its go, "working", "held" while the run is not running, "done" or "failed". */
  state;
  #status = h("span.hint");
  #work = h("div");
  #end = h("footer");
  #calls = new Map();
  #messageId = null;

  constructor(runId, agentId, action) {
    this.prose = new Prose({ run_id: runId });
    const name = h("p", h("b", h("bdi", agentId)), action ? ` ${action}` : null);
    const heading = h("header", avatar(agentId), name, this.#status);
    this.element = h(
      "article.card.turn",
      { "aria-label": agentId },
      heading,
      this.#work,
      this.prose.element,
      this.#end,
    );
    this.setState("waiting", "Up next");
  }

  get isOver() {
    return this.state === "done" || this.state === "failed";
  }

  setState(state, label = "") {
    this.element.dataset.state = this.state = state;
    // A narrow card cuts a long model name short.
    this.#status.textContent = this.#status.title = label;
  }

  /** Adds something to what the turn did before it spoke. */
  addWork(element) {
    this.#work.append(element);
  }

  take({ type, data }) {
    if (type === "turn.started") this.#start();
    else if (type === "turn.completed") this.#complete(data);
    else if (type === "turn.failed") this.#fail(data);
    else if (type.startsWith("tool.")) this.#showCall(data);
    else if (this.isOver) return;
    else if (type === "turn.delta") this.#write(data);
    else if (type === "turn.discarded") this.#discard(data);
    else if (type === "model.loading") this.setState("working", loading(data));
  }

  #start() {
    this.setState("working", "Thinking");
    this.prose.show("");
    fill(this.#end);
  }

  // A new connection gets the text from its start again, and a new attempt has a new message id.
  #write({ message_id, offset, text }) {
    const before = message_id === this.#messageId ? [...this.prose.text].slice(0, offset).join("") : "";
    this.#messageId = message_id;
    this.prose.show(before + text);
    this.setState("working", "Writing");
  }

  #discard({ reason }) {
    this.prose.show("");
    this.setState("working", reason ? "Trying again" : "Thinking");
  }

  #complete({ text, position, stage, model, cut_off }) {
    this.prose.show(text);
    this.setState("done", model ?? "");
    fill(this.#end, cut_off && h("p.hint", words.CUT_OFF));
    if (stage === "seat_round") this.showPosition(position);
  }

  /** The position that is counted. It comes after the draft if the seat had to be asked for it. */
  showPosition(position) {
    if (position) this.#end.append(h("p.position", h("span.unseen", "Position: "), h("bdi", position)));
  }

  #fail({ stage, message }) {
    this.prose.show("");
    this.setState("failed", stage === "seat_round" ? "Absent" : "Failed");
    fill(this.#end, h("p.error", { dir: "auto" }, message));
  }

  #showCall(news) {
    const known = this.#calls.get(news.call_id) ?? { element: this.#work.appendChild(h("details.call")) };
    const { element, tool, status = "running", result, arguments: values } = Object.assign(known, news);
    this.#calls.set(news.call_id, known);
    const gist =
      Object.values(typeof values === "string" ? [values] : (values ?? {})).find(
        (value) => typeof value === "string",
      ) ?? "";
    const tone = TROUBLED.includes(status) ? "failed" : status === "running" && status;
    const mark = status !== "ok" && h("span.badge", { class: tone }, status);
    fill(
      element,
      h("summary", h("code", tool), h("bdi.hint", exact(excerpt(gist, 80))), mark),
      values ? argumentList(values) : null,
      result ? h("pre", { tabindex: 0 }, exact(result)) : null,
    );
  }
}

export function loading({ step, done, total }) {
  return `${words.LOADING[step]} the model${total ? `, ${number(Math.floor((100 * done) / total))}%` : ""}`;
}
