// One card: a question that one or more runs ask, until it is answered here or elsewhere.

import { answerForm } from "./answer-forms.js";
import { get, post } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { Draft, hasDraft } from "./drafts.js";
import { avatar, counted, excerpt, number, speaker, time } from "./format.js";
import { onSubmit } from "./forms.js";
import { replyTo } from "./remarks.js";
import { me, root, words } from "./settings.js";

const TASKS_LISTED = 50;
// Of a browser's six connections, one holds the inbox's stream, and one stays free for the rest of the page.
const PARALLEL_REQUESTS = 4;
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
  // A request that got no reply may have arrived.
  #mayHaveSent = false;

  /** `options` has `namesRuns`, `onChange` for the end of each try at sending, and `onDismiss`. */
  constructor(pauses, options) {
    this.#options = options;
    const [pause] = pauses;
    const { elements, read } = answerForm(pauses);
    const isMine = pause.user_id === me.user_id;
    fill(this.#form, h("fieldset.stack", { disabled: !isMine }, elements), this.#progress);
    if (!isMine) this.#progress.textContent = `Only ${pause.user_id} can answer this.`;
    fill(this.element, this.#about, this.#form).classList.add(pause.kind);
    this.#draft = new Draft(this.#form, (pauses.findLast(({ id }) => hasDraft(id)) ?? pause).id);
    onSubmit(this.#form, (data, pressed) => this.#send(read(data, pressed)));
    this.update(pauses);
  }

  /** In milliseconds, or Infinity. */
  get deadline() {
    return this.pauses.reduce((first, pause) => Math.min(first, Date.parse(pause.expires_at) || Infinity), Infinity);
  }

  update(pauses) {
    this.pauses = pauses;
    this.#draft.rename(pauses.at(-1).id); // The newest is the last to expire, and the last to get our answer.
    const wasUnfolded = this.#about.querySelector("details")?.open;
    redraw(this.#about, [pauses[0].id, pauses.length, this.deadline], () => this.#heading(wasUnfolded));
  }

  /** It has left the open pauses, and not by this card. */
  async closeFromElsewhere() {
    this.state = "gone";
    const typed = [...this.#form.querySelectorAll("textarea, [type=text]")].filter((f) => f.value !== f.defaultValue);
    const texts = typed.map((field) => field.value.trim());
    this.unsent = texts.filter(Boolean).join("\n");
    this.#showReceipt("No longer open");
    const pause = await get(`pauses/${this.pauses[0].id}`).catch(() => null);
    const answered = this.#mayHaveSent ? "Already answered" : "Answered in another tab or elsewhere";
    if (pause?.status === "answered") this.#showReceipt(answered, replyTo(pause, pause));
    if (pause?.status === "expired") this.#showReceipt("Its deadline has passed");
    if (pause?.status === "cancelled") this.#showReceipt("Its run was stopped");
  }

  async #send(answer) {
    const { pauses } = this;
    this.state = "sending";
    try {
      const showProgress = (sent) => pauses.length > 1 && fill(this.#progress, progress(sent, pauses.length));
      showProgress(0);
      const accepted = await answerAll(pauses, answer, showProgress);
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
    const count = accepted === this.pauses.length ? "" : `${number(accepted)} of `;
    const news = this.pauses.length > 1 ? `Answered for ${count}${counted(this.pauses.length, "run")}` : "Answered";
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
      h("h2.plain", { class: isLong && "long" }, pause.question),
      this.#options.namesRuns &&
        (this.pauses.length > 1 ? askingRuns(this.pauses, isUnfolded) : h("p.asking-runs", { dir: "auto" }, link(pause))),
    ];
  }

  #showReceipt(news, reply) {
    const [pause] = this.pauses;
    const hadFocus = this.element.contains(document.activeElement);
    const dismiss = h("button.quiet", "Dismiss");
    dismiss.onclick = () => this.#options.onDismiss(this);
    this.#draft.forget();
    this.element.className = `card receipt ${this.state}`;
    fill(
      this.element,
      h(
        "div",
        { role: "status" },
        h("p", h("b", news), reply ? [": ", h("bdi", excerpt(reply, 200))] : null),
        h("p.hint", h("bdi", excerpt(pause.question, 140))),
        this.unsent ? h("p", h("span.hint", "You had typed: "), h("bdi.plain", this.unsent)) : null,
      ),
      this.#options.namesRuns && this.pauses.length === 1 && link(pause, "Watch the run"),
      dismiss,
    );
    if (hadFocus) this.element.focus({ preventScroll: true });
  }
}

/** Sends the answer to each pause, and gives how many took it. `onProgress` gets the number sent. */
async function answerAll(pauses, answer, onProgress) {
  const left = [...pauses];
  let sent = 0;
  let accepted = 0;
  let failure = null;

  async function sendRest() {
    while (left.length && !failure) {
      if (await isAccepted(left.shift(), answer)) accepted += 1;
      onProgress((sent += 1));
    }
  }

  const warn = (event) => left.length && event.preventDefault();
  addEventListener("beforeunload", warn);
  const send = () => sendRest().catch((error) => (failure ??= error));
  await Promise.all(Array.from({ length: PARALLEL_REQUESTS }, send));
  removeEventListener("beforeunload", warn);
  if (failure) throw failure;
  return accepted;
}

async function isAccepted(pause, answer) {
  try {
    return !!(await post(`pauses/${pause.id}/answer`, answer));
  } catch (error) {
    if (CLOSED_ALREADY.includes(error.code)) return false;
    throw error;
  }
}

function progress(value, max) {
  const text = `Sent ${number(value)} of ${number(max)}. Keep this page open.`;
  return [h("progress", { value, max, "aria-label": "Answers sent" }), text];
}

function askingRuns(pauses, open) {
  const differs = pauses.some((pause) => pause.assumption !== pauses[0].assumption);
  const item = (pause) => h("li", { dir: "auto" }, link(pause), differs && h("p.hint", pause.assumption));
  const more = pauses.length - TASKS_LISTED;
  return h(
    "details.asking-runs",
    { open },
    h("summary", `${number(pauses.length)} runs ask this. One answer serves them all.`),
    h("ul", pauses.slice(0, TASKS_LISTED).map(item), more > 0 && h("li", `and ${number(more)} more`)),
  );
}

function link(pause, label = excerpt(pause.task, 160)) {
  return h("a", { href: `${root}runs/${pause.run_id}` }, label);
}
