// The discussion at one table, or the steps of a flow, built from its events. docs/events.md describes them.

import { argumentList, diffView } from "./calls.js";
import { h } from "./dom.js";
import { speaker } from "./format.js";
import { formatted } from "./markdown.js";
import { remark, remarkOn, replyTo } from "./remarks.js";
import { words } from "./settings.js";
import { Step } from "./step.js";
import { Turn } from "./turn.js";

// What an unfinished turn shows after each of these.
const HOLDS = {
  "run.waiting": "Paused",
  "run.cancelled": "Stopped",
  "run.failed": "Stopped",
  "run.retrying": "Paused",
  "run.deferred": "Paused",
};

export class Timeline {
  element = h("ol.timeline");
  #runId;
  #depth;
  #turns = new Map(); // By key. It has null for those that are JSON, and show nothing.
  #early = new Map(); // Live events that came before their turn's start, by its key.
  #latest = new Map(); // Each agent's last turn.
  #seats = new Map(); // The turns of the last round, by seat.
  #tables = new Map(); // The timelines of tables that sit at a seat, by that seat's turn.
  #steps = new Map(); // A flow's, by key.
  #asked = new Map();
  #rankings = null;
  /** The keys of a flow's steps and model calls, in the order that they began. */
  keys = new Set();
  /** The notes that people added, as `{ seq, text }`. */
  notes = [];
  /** The `seq` at which each round began, by its number, and the one at which the chair did, as "end". */
  starts = new Map();

  constructor(runId, depth = 0) {
    this.#runId = runId;
    this.#depth = depth;
  }

  take(event) {
    const { type, data, scope } = event;
    if (data.pause_id) this.#takePause(event);
    else if (scope.length > this.#depth) this.#tableAt(scope[this.#depth]).take(event);
    else if (type.startsWith("step.")) this.#takeStep(event);
    else if (type === "round.started") this.#startRound(data);
    else if (type === "seats.spared") this.#spare(event);
    else if (type.startsWith("tool.")) this.#turnOf(event.agent_id).take(event);
    else if (data.stage === "position") this.#turnOf(event.agent_id).showPosition(data.position);
    else if (data.turn) this.#takeTurn(event);
    else this.#add(remarkOn(event));

    if (type in HOLDS) this.#setUnfinished("working", "held", HOLDS[type]);
    if (type === "run.started") this.#setUnfinished("held", "working", "Thinking");
    if (type === "turn.started" && data.stage === "flow") this.keys.add(event.agent_id);
    if (type === "run.interjected") this.notes.push({ seq: event.seq, text: data.text });
    if (type === "round.started" && !scope.length) this.starts.set(data.round, event.seq);
    if (type === "turn.started" && data.stage === "synthesis" && !scope.length) this.starts.set("end", event.seq);
    if (type === "run.succeeded") this.#conclude(data.answer);
  }

  /** What an agent had written when the run was stopped. No event has it. */
  showCutOff({ scope, agent_id, text }) {
    const timeline = scope.reduce((outer, seat) => outer.#tableAt(seat), this);
    const turn = timeline.#latest.get(agent_id);
    if (turn && !turn.isOver) turn.prose.show(text);
  }

  #add(element) {
    if (element) this.element.append(element);
  }

  #addGroup(title, detail) {
    const grid = h("div.seats");
    this.#add(h("li", h("details.round", { open: true }, h("summary", h("h3", title), h("span.hint", detail)), grid)));
    return grid;
  }

  #startRound({ round, seats, execution_mode }) {
    const manner = execution_mode === "sequential" ? "The seats speak one after another" : "";
    const grid = this.#addGroup(`Round ${round}`, manner);
    this.#rankings = null;
    this.#seats = new Map(seats.map((seat) => [seat, new Turn(this.#runId, seat)]));
    for (const [seat, turn] of this.#seats) {
      if (this.#depth === 0) turn.element.dataset.place = `${round}/${seat}`;
      grid.append(turn.element);
    }
  }

  #takeStep(event) {
    const { step: key, kind } = event.data;
    if (!this.#steps.has(key)) {
      this.#steps.set(key, new Step(kind === "table" ? new Timeline(this.#runId, this.#depth + 1) : null));
      this.#add(h("li", this.#steps.get(key).element));
      this.keys.add(key);
    }
    this.#steps.get(key).take(event);
  }

  #spare(event) {
    for (const seat of event.data.seats) this.#seats.get(seat)?.setState("waiting", "Spared");
    this.#add(remarkOn(event));
  }

  #takeTurn(event) {
    const { turn: key, stage } = event.data;
    if (!this.#turns.has(key)) {
      if (!stage) return this.#early.set(key, [...(this.#early.get(key) ?? []), event]);
      this.#turns.set(key, this.#newTurn(event.agent_id, stage));
    }
    for (const one of [event, ...(this.#early.get(key) ?? [])]) this.#turns.get(key)?.take(one);
    this.#early.delete(key);
  }

  #newTurn(agentId, stage) {
    const action = words.ACTIONS[stage];
    if (!action && stage !== "seat_round") return null;
    const label = stage === "peer_ranking" ? null : action;
    const turn = (!action && this.#seats.get(agentId)) || new Turn(this.#runId, agentId, label);
    if (stage === "peer_ranking") (this.#rankings ??= this.#addGroup("The seats rank the drafts")).append(turn.element);
    else if (!turn.element.parentNode) this.#add(h("li", turn.element));
    this.#latest.set(agentId, turn);
    return turn;
  }

  #turnOf(agentId) {
    return this.#latest.get(agentId) ?? this.#newTurn(agentId, "seat_round");
  }

  #tableAt(seat) {
    if (this.#steps.has(seat)) return this.#steps.get(seat).inner;
    const turn = this.#turnOf(seat);
    if (!this.#tables.has(turn)) {
      const inner = new Timeline(this.#runId, this.#depth + 1);
      turn.addWork(h("details.call", h("summary", "At its own table"), inner.element));
      this.#tables.set(turn, inner);
    }
    return this.#tables.get(turn);
  }

  // While a question is open, its form stands below the timeline. It joins the record once it has closed.
  #takePause(event) {
    const { type, data } = event;
    if (type.endsWith(".required")) return this.#asked.set(data.pause_id, event);
    const asked = this.#asked.get(data.pause_id);
    if (!asked) return;
    const { kind, question, calls } = asked.data;
    const entry = remark("question", speaker(asked), words.PAUSES[kind]);
    entry.append(h("div.plain", kind === "clarification" ? formatted(question) : question), ...calls.map(proposed));
    const reply = () => [h("b", h("bdi", data.answered_by)), ": ", h("bdi", replyTo(asked.data, data))];
    entry.append(h("p.reply", type === "pause.answered" ? reply() : remarkOn(event).textContent));
    this.#add(entry);
  }

  /** The clarifications that were asked, as `{ pause_id, question, seq }`. */
  get clarifications() {
    const asked = [...this.#asked.values()].map(({ data, seq }) => ({ ...data, seq }));
    return asked.filter(({ kind }) => kind === "clarification");
  }

  #setUnfinished(from, to, label) {
    for (const turn of this.#latest.values()) if (turn.state === from) turn.setState(to, label);
    for (const inner of this.#tables.values()) inner.#setUnfinished(from, to, label);
    for (const step of this.#steps.values()) {
      if (step.state === from) step.setState(to, label);
      if (step.inner) step.inner.#setUnfinished(from, to, label);
    }
  }

  // The answer now stands at the top of the page.
  #conclude(answer) {
    for (const [agentId, turn] of this.#latest) {
      if (turn.prose.text === answer && turn.element.parentNode.matches("li")) {
        turn.element.parentNode.replaceWith(remark("event", agentId, "wrote the answer above"));
      }
    }
  }
}

function proposed({ tool, arguments: values, diff }) {
  const shown = [argumentList(values, { foldLong: true }), diff ? diffView(diff) : null];
  return h("details.proposal", h("summary.tool", h("code", tool)), shown);
}
