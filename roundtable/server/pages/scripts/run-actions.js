// What a person can do to a run: stop it, resume it, add a note, follow it up and fork it.

import { post } from "./api.js";
import { given, offerModels } from "./choices.js";
import { choose } from "./confirm.js";
import { announce, fill, find, h } from "./dom.js";
import { Draft } from "./drafts.js";
import { counted, dollars, excerpt } from "./format.js";
import { InputError, leaveFor, onSubmit } from "./forms.js";

const INTERJECTION = { label: "Add a note", placeholder: "A note for the table" };
const TOO_LATE = "The run has ended, so the note was not added. Follow up sends it as a new run, which is paid for.";
const STOPPING = "A stopped run cannot be resumed. What was said is kept, and its owner can fork it.";

function followUp({ max_cost_usd, max_total_tokens }) {
  const cap = max_cost_usd ? dollars(max_cost_usd) : max_total_tokens && counted(max_total_tokens, "token");
  return { label: "Follow up", placeholder: `Ask a follow-up${cap ? `, with the same cap of ${cap}` : ""}` };
}

export const hasEnded = (run) => ["succeeded", "failed", "cancelled"].includes(run.status);

/** A run that waits for a provider's batch has a time too, but nothing to try. */
export const waitsToRetry = (run) => !!run.retry_at && !run.is_deferred;

/** `onChange` is called after a change to this run. Returns a function that takes the run as it stands. */
export function setUpActions(id, timeline, onChange) {
  const statusForm = find("#run-status");
  const say = find("#say");
  let run;

  onSubmit(statusForm, async (_, action) => {
    if (action === "cancel" && !(await choose("Stop this run for good?", STOPPING, { stop: "Stop the run" }))) return;
    await post(`runs/${id}/${action}`);
    onChange();
  });

  // Another user's run has neither a form to write in nor a fork.
  const showSay = say && setUpSay(say, id, () => run);
  if (say) setUpFork(id, timeline, () => forkPoints(run, timeline));

  return (now) => {
    run = now;
    const resume = find("[value=resume]", statusForm);
    find("[value=cancel]", statusForm).hidden = hasEnded(run);
    resume.hidden = run.status !== "failed" && !waitsToRetry(run);
    resume.textContent = run.status === "failed" ? "Resume" : "Try now";
    if (!say) return;
    showSay();
    say.hidden = find("#open-fork").hidden = false;
  };
}

// A text that was begun as a note stays one when the run ends, until the person has been told.
function setUpSay(form, id, currentRun) {
  const { text: field, begun } = form.elements;
  const isNote = () => !hasEnded(currentRun()) || (begun.value === "note" && field.value !== "");

  function show() {
    const { label, placeholder } = isNote() ? INTERJECTION : followUp(currentRun());
    begun.value = isNote() ? "note" : "";
    Object.assign(field, { placeholder, ariaLabel: placeholder });
    find("button", form).textContent = label;
  }

  function refuseNote(error) {
    if (error.code !== "run_ended") throw error;
    begun.value = "";
    show();
    throw new InputError(TOO_LATE);
  }

  form.addEventListener("input", show);
  const draft = new Draft(form, `say:${id}`);
  onSubmit(form, async () => {
    const text = field.value;
    const { session_id, max_cost_usd, max_total_tokens } = currentRun();
    const caps = given({ max_cost_usd, max_total_tokens });
    const next = !isNote() && (await post("runs", { task: text, session_id, ...caps }));
    if (!next) await post(`runs/${id}/interject`, { text }).catch(refuseNote);
    draft.forget();
    takeOut(field, text);
    if (next) await leaveFor(`runs/${next.id}`);
    announce("The note was added.");
  });
  return show;
}

// What was typed while the text was on its way stays.
function takeOut(field, sent) {
  if (field.value.startsWith(sent)) field.value = field.value.slice(sent.length).trimStart();
  if (field.value) field.dispatchEvent(new Event("input", { bubbles: true }));
}

function setUpFork(id, timeline, points) {
  const form = find("#fork .stack");
  const { point, answer, note, table, model } = form.elements;

  // A fork has the notes from before its point, and is offered the later ones.
  function offerNotes() {
    const { seq } = point.selectedOptions[0].dataset;
    const later = timeline.notes.filter((one) => one.seq > seq).map((one) => one.text);
    if (note) note.defaultValue = later.join("\n\n");
  }

  function show() {
    offerNotes();
    find("#fork-answer").hidden = answer.disabled = !JSON.parse(point.value).pause_id;
    offerModels(model, table.selectedOptions[0], table.value ? "The table's own" : "The same");
  }

  find("#open-fork").addEventListener("click", () => {
    fill(
      point,
      points().map(([label, where, seq]) => h("option", { value: JSON.stringify(where), "data-seq": seq }, label)),
    );
    show();
    find("#fork").showModal();
  });
  for (const select of [point, table]) select.addEventListener("change", show);
  onSubmit(form, async (data) => {
    const changes = given({
      answer: data.get("answer"),
      note: note?.value.trim() ?? null,
      table: table.value,
      model: model.value,
    });
    const fork = await post(`runs/${id}/fork`, { ...JSON.parse(point.value), ...changes });
    await leaveFor(`runs/${fork.id}`);
  });
}

function forkPoints(run, timeline) {
  const roundAt = (round) => [`Round ${round}`, { round }, timeline.starts.get(round)];
  const rounds = Array.from({ length: run.round }, (_, place) => roundAt(place + 1));
  const questions = timeline.clarifications.map(({ pause_id, question, seq }) => [
    excerpt(question, 70),
    { pause_id },
    seq,
  ]);
  if (run.flow_version !== null) {
    return [["The beginning", {}], ...[...timeline.keys].map((key) => [excerpt(key, 70), { key }]), ...questions];
  }
  const end = [
    run.round ? "The chair's answer" : "The manager's decision",
    { round: run.round + 1 },
    timeline.starts.get("end"),
  ];
  return [...rounds, ...(hasEnded(run) || !run.round ? [end] : []), ...questions];
}
