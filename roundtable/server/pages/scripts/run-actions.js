// What a person can do to a run: stop it, resume it, add a note, follow it up and fork it.

import { post } from "./api.js";
import { given, offerModels } from "./choices.js";
import { announce, fill, find, h } from "./dom.js";
import { Draft } from "./drafts.js";
import { counted, dollars, excerpt } from "./format.js";
import { leaveFor, onSubmit } from "./forms.js";

const INTERJECTION = { label: "Add a note", placeholder: "A note for the table" };

function followUp({ max_cost_usd, max_total_tokens }) {
  const cap = max_cost_usd ? dollars(max_cost_usd) : max_total_tokens && counted(max_total_tokens, "token");
  return { label: "Follow up", placeholder: `Ask a follow-up${cap ? `, with the same cap of ${cap}` : ""}` };
}

export const hasEnded = (run) => ["succeeded", "failed", "cancelled"].includes(run.status);

/** `onChange` is called after a change to this run. Returns a function that takes the run as it stands. */
export function setUpActions(id, timeline, onChange) {
  const statusForm = find("#run-status");
  const say = find("#say");
  let run;

  onSubmit(statusForm, async (_, action) => {
    await post(`runs/${id}/${action}`);
    onChange();
  });

  // Another user's run has neither a form to write in nor a fork.
  if (say) {
    const draft = new Draft(say, `say:${id}`);
    onSubmit(say, async () => {
      const text = say.elements.text.value;
      const { session_id, max_cost_usd, max_total_tokens } = run;
      const caps = given({ max_cost_usd, max_total_tokens });
      const next = hasEnded(run) && (await post("runs", { task: text, session_id, ...caps }));
      if (!next) await post(`runs/${id}/interject`, { text });
      draft.forget();
      takeOut(say.elements.text, text);
      if (next) await leaveFor(`runs/${next.id}`);
      announce("The note was added.");
    });
    setUpFork(id, () => forkPoints(run, timeline));
  }

  return (now) => {
    run = now;
    find("[value=cancel]", statusForm).hidden = hasEnded(run);
    find("[value=resume]", statusForm).hidden = run.status !== "failed";
    if (!say) return;
    const { label, placeholder } = hasEnded(run) ? followUp(run) : INTERJECTION;
    Object.assign(say.elements.text, { placeholder, ariaLabel: placeholder });
    find("button", say).textContent = label;
    say.hidden = find("#open-fork").hidden = false;
  };
}

// What was typed while the text was on its way stays.
function takeOut(field, sent) {
  if (field.value.startsWith(sent)) field.value = field.value.slice(sent.length).trimStart();
  if (field.value) field.dispatchEvent(new Event("input", { bubbles: true }));
}

function setUpFork(id, points) {
  const form = find("#fork .stack");
  const { point, answer, table, model } = form.elements;

  function show() {
    find("#fork-answer").hidden = answer.disabled = !JSON.parse(point.value).pause_id;
    offerModels(model, table.selectedOptions[0], table.value ? "The table's own" : "The same");
  }

  find("#open-fork").addEventListener("click", () => {
    fill(
      point,
      points().map(([label, where]) => h("option", { value: JSON.stringify(where) }, label)),
    );
    show();
    find("#fork").showModal();
  });
  for (const select of [point, table]) select.addEventListener("change", show);
  onSubmit(form, async (data) => {
    const changes = given({ answer: data.get("answer"), table: table.value, model: model.value });
    const fork = await post(`runs/${id}/fork`, { ...JSON.parse(point.value), ...changes });
    await leaveFor(`runs/${fork.id}`);
  });
}

function forkPoints(run, timeline) {
  const rounds = Array.from({ length: run.round }, (_, place) => [`Round ${place + 1}`, { round: place + 1 }]);
  const questions = timeline.clarifications.map(({ pause_id, question }) => [excerpt(question, 70), { pause_id }]);
  if (run.flow_version !== null) {
    return [["The beginning", {}], ...[...timeline.keys].map((key) => [excerpt(key, 70), { key }]), ...questions];
  }
  const end = [run.round ? "The chair's answer" : "The manager's decision", { round: run.round + 1 }];
  return [...rounds, ...(hasEnded(run) || !run.round ? [end] : []), ...questions];
}
