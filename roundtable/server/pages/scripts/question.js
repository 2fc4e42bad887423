// One card: a question that one or more runs ask, until it is answered here or elsewhere.

import { answerForm } from "./answer-forms.js";
import { get, post } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { Draft, draftsOf } from "./drafts.js";
import { avatar, counted, excerpt, number, speaker, time } from "./format.js";
import { onSubmit } from "./forms.js";
import { formatted } from "./markdown.js";
import { pointTo } from "./place.js";
import { questionInBrief, replyTo } from "./remarks.js";
import { me, root, words } from "./settings.js";

const TASKS_LISTED = 50;
const CLOSED_ALREADY = ["pause_not_open", "pause_expired"];

export class Question {
  element = h("article.card.ask", { tabindex: -1 });
  /** "open", "sending", then "answered" here or "gone" from elsewhere. */
  state = "open";
  #about = h("div");
  #progress = h("p.sending.hint");
  #form = h("form.stack");
  #options;
  #draft;
  #updateForm;
  // A request that got no reply may have arrived.
  #mayHaveSent = false;

  /** `options` has `namesRuns`, `draftPrefix`, `isInUse`, `onDismiss`, and `onChange` for each end of sending. */
  constructor(pauses, options) {
    this.#options = options;
    const [pause] = pauses;
    const { elements, read, update } = answerForm(pause);
    this.#updateForm = update;
    const isMine = pause.user_id === me.user_id;
    fill(this.#form, h("fieldset.stack", { disabled: !isMine }, elements), this.#progress);
    if (!isMine) this.#progress.textContent = `Only ${pause.user_id} can answer this.`;
    fill(this.element, this.#about, this.#form).classList.add(pause.kind);
    const drafted = draftsOf(options.draftPrefix);
    const owner = pauses.findLast(({ id }) => drafted.includes(id)) ?? pause;
    this.#draft = new Draft(this.#form, options.draftPrefix + owner.id);
    onSubmit(this.#form, (data, pressed) => this.#send(read(data, pressed)));
    this.update(pauses);
  }

  /** In milliseconds, or Infinity. */
  get deadline() {
    return this.pauses.reduce((first, pause) => Math.min(first, Date.parse(pause.expires_at) || Infinity), Infinity);
  }

  update(pauses) {
    this.pauses = pauses;
    this.#holdHeight();
    this.#updateForm?.(pauses);
    this.#draft.rename(this.#options.draftPrefix + pauses.at(-1).id); // The newest is the last to expire.
    const wasUnfolded = this.#about.querySelector("details")?.open;
    redraw(this.#about, [pauses[0].id, pauses.at(-1).id, pauses.length, this.deadline], () =>
      this.#heading(wasUnfolded),
    );
  }

  /** It has left the open pauses, and not by this card. */
  async closeFromElsewhere() {
    this.state = "gone";
    const typed = [...this.#form.querySelectorAll("textarea, [type=text]")].filter((f) => f.value !== f.defaultValue);
    const texts = typed.map((field) => field.value.trim());
    this.unsent = texts.filter(Boolean).join("\n");
    this.#showReceipt("No longer open");
    const pause = await get(`pauses/${this.pauses[0].id}`).catch(() => null);
    if (this.unsent === pause?.answer?.trim()) this.unsent = "";
    // The draft stays until its text has been seen and dismissed. Without any text here, it may be another tab's.
    if (this.unsent) pointTo(this.element, "A question has closed with your text unsent");
    else if (typed.length) this.#draft.forget();
    const answered = this.#mayHaveSent ? "Already answered" : "Answered in another tab or elsewhere";
    if (pause?.status === "answered") this.#showReceipt(answered, replyTo(pause, pause));
    if (pause?.status === "expired") this.#showReceipt("Its deadline has passed");
    if (pause?.status === "cancelled") this.#showReceipt("Its run was stopped");
  }

  async #send(answer) {
    const { pauses } = this;
    this.state = "sending";
    try {
      if (pauses.length > 1) fill(this.#progress, `Sending it to ${counted(runsOf(pauses).length, "run")}…`);
      const accepted = await (pauses.length > 1 ? answerAll(pauses, answer) : answerOne(pauses[0], answer));
      this.pauses = pauses;
      if (accepted) this.#closeAsAnswered(answer, accepted);
      else await this.closeFromElsewhere();
    } catch (error) {
      this.#mayHaveSent ||= error.status === 0;
      throw error;
    } finally {
      if (this.state === "sending") this.state = "open";
      this.#progress.textContent = "";
      this.#options.onChange(this);
    }
  }

  #closeAsAnswered(answer, accepted) {
    this.state = "answered";
    this.#draft.forget();
    const news =
      accepted > 1 || runsOf(this.pauses).length > 1 ? `Answered for ${counted(accepted, "run")}` : "Answered";
    this.#showReceipt(news, replyTo(this.pauses[0], { ...answer, answer: answer.text }));
  }

  #heading(isUnfolded) {
    const [pause] = this.pauses;
    const { deadline } = this;
    const when = deadline < Infinity && ["Closes ", time(new Date(deadline).toISOString(), { "data-deadline": true })];
    const isLong = pause.question.length > 200;
    return [
      h(
        "header",
        avatar(pause.agent_id),
        h("p", h("b", h("bdi", speaker(pause))), ` ${words.PAUSES[pause.kind]}`),
        when ? h("span.deadline", when) : h("span.hint", time(pause.created_at)),
      ),
      h(
        "h2.plain",
        { class: isLong && "long" },
        pause.kind === "clarification" ? formatted(pause.question) : pause.question,
      ),
      this.#options.namesRuns && askingRuns(this.pauses, isUnfolded),
    ];
  }

  // If a card shrank, the next one would slide under the pointer.
  #holdHeight() {
    if (this.#options.isInUse(this)) this.element.style.minHeight = `${this.element.getBoundingClientRect().height}px`;
  }

  #showReceipt(news, reply) {
    const [pause] = this.pauses;
    const hadFocus = this.element.contains(document.activeElement);
    const dismiss = h("button.quiet", "Dismiss");
    dismiss.onclick = () => {
      this.#draft.forget();
      this.#options.onDismiss(this);
    };
    this.#holdHeight();
    this.element.className = `card receipt ${this.state}`;
    fill(
      this.element,
      h(
        "div",
        { role: "status" },
        h("p", h("b", news), reply ? [": ", h("bdi", excerpt(reply, 200))] : null),
        h("p.hint", questionInBrief(pause)),
        this.unsent ? h("p", h("span.hint", "You had typed: "), h("bdi.plain", this.unsent)) : null,
      ),
      this.#options.namesRuns && runsOf(this.pauses).length === 1 && link(pause, "Watch the run"),
      dismiss,
    );
    if (hadFocus) this.element.focus({ preventScroll: true });
  }
}

/** One request answers all equal questions or none, so two tabs cannot split them. Gives how many runs took it. */
async function answerAll(pauses, answer) {
  const reply = await post("pauses/answer", { question: pauses.at(-1).id, ...answer }).catch(unlessClosed);
  if (reply) return new Set(reply.items.map(({ run }) => run.id)).size;
  // Perhaps only the one that names the question has closed.
  const { items } = await get("inbox", { user_id: me.user_id });
  const open = new Set(items.flatMap((group) => group.pauses.map(({ id }) => id)));
  const left = pauses.slice(0, -1).filter(({ id }) => open.has(id));
  return left.length && answerAll(left, answer);
}

async function answerOne(pause, answer) {
  return (await post(`pauses/${pause.id}/answer`, answer).catch(unlessClosed)) ? 1 : 0;
}

function unlessClosed(error) {
  if (!CLOSED_ALREADY.includes(error.code)) throw error;
}

/** For each run, its pauses. Several seats of one run may ask the same. */
const runsOf = (pauses) => [...Map.groupBy(pauses, (pause) => pause.run_id).values()];

function askingRuns(pauses, open) {
  const runs = runsOf(pauses);
  if (runs.length === 1) {
    return h(
      "p.asking-runs",
      { dir: "auto" },
      link(pauses[0]),
      pauses.length > 1 && ` · ${pauses.length} seats ask this`,
    );
  }
  const differs = pauses.some((pause) => pause.assumption !== pauses[0].assumption);
  const assumed = (own) =>
    [...new Set(own.map((pause) => pause.assumption))].map((text) =>
      h("p.hint", formatted(text ?? "", { inline: true })),
    );
  const item = (own) => h("li", { dir: "auto" }, link(own[0]), differs && assumed(own));
  const more = runs.length - TASKS_LISTED;
  return h(
    "details.asking-runs",
    { open },
    h("summary", `${number(runs.length)} runs ask this. One answer serves them all.`),
    h("ul", runs.slice(0, TASKS_LISTED).map(item), more > 0 && h("li", `and ${number(more)} more`)),
  );
}

function link(pause, label = excerpt(pause.task, 160)) {
  return h("a", { href: `${root}runs/${pause.run_id}` }, label);
}
