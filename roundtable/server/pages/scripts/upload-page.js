import { upload } from "./api.js";
import { given, setUpChoices } from "./choices.js";
import { fill, find, h } from "./dom.js";
import { counted, number } from "./format.js";
import { leaveFor, onSubmit } from "./forms.js";
import { coalesced } from "./pacing.js";

const OWN_FIELDS = ["file", "name", "task_column", "task_template", "text_column", "sheet", "limit", "on_change"];

const form = find("#upload");
const choices = setUpChoices(form, "upload");

async function send(data, extra = {}) {
  const own = given(Object.fromEntries(OWN_FIELDS.map((name) => [name, data.get(name)])));
  const body = new FormData();
  for (const [name, value] of Object.entries({ ...own, ...(await choices.read(data)), ...extra })) {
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
  fill(box, await send(new FormData(form), { dry_run: true }).then(findings, failure));
});

function findings({ summary: { rows, succeeded, warnings } }) {
  const kept = succeeded ? `, of which ${number(succeeded)} have an answer already` : "";
  return [h("p.found", `${counted(rows, "row")}${kept}.`), warnings.map((text) => h("p.notice.warnings.plain", text))];
}

form.addEventListener("change", (event) => event.target.name && preview());

onSubmit(form, async (data) => {
  const batch = await send(data);
  choices.forget();
  await leaveFor(`batches/${batch.id}`);
});
