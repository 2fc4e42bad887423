import { upload } from "./api.js";
import { setUpCalibration } from "./calibration-field.js";
import { given, setUpChoices } from "./choices.js";
import { choose } from "./confirm.js";
import { fill, find, h } from "./dom.js";
import { counted, number } from "./format.js";
import { leaveFor, onSubmit } from "./forms.js";
import { coalesced } from "./pacing.js";
import { pointTo } from "./place.js";
import { firstTasks, setUpSheetFields } from "./sheet-fields.js";

const OWN_FIELDS = [
  "file",
  "name",
  "task_column",
  "task_template",
  "text_column",
  "attach_column",
  "sheet",
  "limit",
  "on_change",
  "calibration",
];

const form = find("#upload");
const choices = setUpChoices(form, "upload");
const readSheet = setUpSheetFields(form);
const forgetCalibration = setUpCalibration(form);

async function send(data, extra = {}) {
  const own = given(Object.fromEntries(OWN_FIELDS.map((name) => [name, data.get(name)])));
  const fields = { ...own, ...(await choices.read(data)), same_name: "ask", ...extra };
  if (own.attach_column) Object.assign(fields, { row_attachments: fields.attachments.join(" "), attachments: [] });
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) {
    for (const one of [value].flat()) body.append(name, one);
  }
  return upload("batches", body);
}

// A dry run counts the rows and finds the mistakes before anything is paid for.
const preview = coalesced(async () => {
  const box = fill(find("#preview"));
  if (!form.elements.file.files.length) return;
  fill(box, h("p.loading", "Reading the sheet…"));
  const failure = (error) => h("p.error", { dir: "auto" }, error.message);
  const look = async (outline) => [findings(await send(new FormData(form), { dry_run: true })), firstTasks(outline)];
  fill(box, await readSheet().then(look).catch(failure));
  if (find(".error", box)) pointTo(box, "The sheet has a mistake");
});

function findings({ summary: { rows, succeeded, warnings } }) {
  const kept = succeeded ? `, of which ${number(succeeded)} ${succeeded === 1 ? "has" : "have"} an answer already` : "";
  return [h("p.found", `${counted(rows, "row")}${kept}.`), warnings.map((text) => h("p.notice.warnings.plain", text))];
}

form.addEventListener("change", (event) => event.target.name && preview());

// For each refusal that a person can overrule: the question, the field that takes the answer, and its choices.
const DECISIONS = {
  results_dropped: ["Replace the sheet of this batch?", "same_name", { replace: "Replace the sheet" }],
  table_changed: ["Keep the finished rows?", "on_change", { keep: "Keep them", rerun: "Run them again" }],
};

/** Gives the batch, or null if the person would rather not. */
async function start(data, decided = {}) {
  return send(data, decided).catch(async (error) => {
    if (!(error.code in DECISIONS)) throw error;
    const [question, field, options] = DECISIONS[error.code];
    const detail = `${error.message} For a batch of its own, go back and give another name.`;
    const chosen = await choose(question, detail, options);
    return chosen ? start(data, { ...decided, [field]: chosen }) : null;
  });
}

onSubmit(form, async (data) => {
  const batch = await start(data);
  if (!batch) return;
  choices.forget();
  forgetCalibration();
  await leaveFor(`batches/${batch.id}`);
});
