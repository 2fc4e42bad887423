import { post } from "./api.js";
import { handOver } from "./calibration-field.js";
import { choose } from "./confirm.js";
import { curve } from "./curve.js";
import { fill, find, h } from "./dom.js";
import { dollars, figure, number, percent } from "./format.js";
import { leaveFor, onSubmit } from "./forms.js";
import { coalesced } from "./pacing.js";

const batch = find("#batch").dataset;
const form = find("#target");
const box = find("#fit");
const apply = find("#apply");
// Null while the form says something else than what was fitted.
let calibration = null;

function wanted() {
  const data = new FormData(form);
  const share = (name) => Number((data.get(name) / 100).toFixed(6));
  return {
    expected_column: data.get("expected_column") || null,
    accuracy: share("accuracy"),
    risk: share("risk"),
    recall: data.get("label") ? { [data.get("label")]: share("recall") } : null,
  };
}

const fit = coalesced(
  async () => {
    if (!form.checkValidity()) return refuse("Give each percentage as a number above 0 and below 100.");
    const asked = wanted();
    const fitted = await post(`batches/${batch.id}/calibrate`, asked);
    if (JSON.stringify(asked) === JSON.stringify(wanted())) show(fitted);
  },
  { restMs: 300, onRefusal: (error) => refuse(error.message) },
);

function show(fitted) {
  calibration = fitted;
  const { findings, acceptance, measured } = fitted;
  const [headline, ...others] = findings;
  const tone = acceptance.threshold === null ? "warnings" : "succeeded";
  fill(
    box,
    h("p.notice.headline", { class: tone }, headline),
    curve(fitted),
    h(
      "dl.figures",
      figure("Accepted", percent(acceptance.share), "of the rows"),
      figure("Right", percent(measured.accuracy, 1), `a plain vote gets ${percent(measured.plain_accuracy, 1)}`),
      figure("Labels", number(measured.labels), `of ${number(measured.rows)} rows`),
    ),
    h(
      "ul.findings",
      others.map((text) => h("li", { dir: "auto" }, text)),
    ),
    seats(measured.seats),
  );
  const link = find("#save");
  URL.revokeObjectURL(link.href);
  link.href = URL.createObjectURL(new Blob([JSON.stringify(fitted, null, 1)], { type: "application/json" }));
  box.ariaBusy = null;
  Object.assign(apply, { hidden: false, inert: false });
}

function seats(values) {
  const titles = ["Right alone", "Points it adds", "Cost a row"].map((title) => h("th.right", title));
  const line = ([seat, { accuracy, adds, cost_usd }]) => {
    const cells = [percent(accuracy, 1), (100 * adds).toFixed(1), cost_usd === null ? "unknown" : dollars(cost_usd)];
    return h(
      "tr",
      h("th", { scope: "row" }, h("bdi", seat)),
      cells.map((text) => h("td.right", text)),
    );
  };
  return h("table", h("thead", h("tr", h("th", "Seat"), titles)), h("tbody", Object.entries(values).map(line)));
}

function refuse(message) {
  fill(box, h("p.notice.warnings.plain", message)).ariaBusy = null;
  apply.hidden = true;
}

function refit() {
  calibration = null;
  box.ariaBusy = "true";
  apply.inert = true;
  for (const preset of form.querySelectorAll(".presets button")) {
    preset.ariaPressed = preset.value === form.elements.accuracy.value;
  }
  fit();
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", refit);
find(".presets").addEventListener("click", ({ target }) => {
  if (!target.value) return;
  form.elements.accuracy.value = target.value;
  refit();
});

onSubmit(apply, async (data, action) => {
  if (action === "new") {
    handOver({ calibration, origin: batch.name, table: batch.table, model: batch.model });
    await leaveFor("batches/new");
  }
  const body = { calibration, stop_when_sure: data.has("stop_when_sure") || null, all_rows: data.has("all_rows") };
  const send = (more) => post(`batches/${batch.id}/calibration`, { ...body, ...more });
  try {
    await send();
  } catch (error) {
    if (error.code !== "table_changed") throw error;
    const detail = `A calibration counts as a change to the table. ${error.message}`;
    const on_change = await choose("Weigh the answered rows anew?", detail, { keep: "Keep them", rerun: "Weigh them" });
    if (!on_change) return;
    await send({ on_change });
  }
  await leaveFor(`batches/${batch.id}`);
});

refit();
