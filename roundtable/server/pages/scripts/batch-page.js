import { get, post } from "./api.js";
import { answered, batchBadge, isStopping, progressBar, progressKey, spentBy } from "./batch-progress.js";
import { capOf } from "./choices.js";
import { fill, find, h, redraw } from "./dom.js";
import { cost, counted, dollars, duration, figure, number, tokens } from "./format.js";
import { InputError, onSubmit } from "./forms.js";
import { coalesced, poll } from "./pacing.js";
import { showRows } from "./rows.js";
import { me, root } from "./settings.js";

const { id } = find("#batch").dataset;
const form = find("#steer");
const refreshRows = showRows(find("#rows"), id);
let isFirstLook = true;
let shownStatus;

const refresh = coalesced(
  async () => {
    const batch = await get(`batches/${id}`);
    redraw(find("#progress"), batch, progress);
    redraw(find("#figures"), batch, figures);
    offerActions(batch);
    if (shownStatus && batch.status !== shownStatus) refreshRows(); // No row may be running under "Done".
    shownStatus = batch.status;
  },
  { onRefusal: (error) => fill(find("#progress"), h("p.error", error.message)) },
);

function progress(batch) {
  const { summary, status } = batch;
  const left = status === "working" && summary.seconds_left ? `About ${duration(summary.seconds_left)} left` : null;
  const inbox = batch.user_id === me.user_id && h("a", { href: root }, "Answer in the inbox");
  return [
    h("div.heading", h("p.tally", answered(summary), " ", batchBadge(batch)), h("span.hint", left)),
    progressBar(batch),
    progressKey(batch),
    isStopping(batch) && h("p.notice.warnings", "No more rows start. Those that have started go on to their end."),
    status === "stopped" && h("p.notice.warnings.plain", whyStopped(batch)),
    status !== "stopped" &&
      summary.waiting > 0 &&
      h("p.notice.warnings", `Questions hold up ${counted(summary.waiting, "row")}. `, inbox),
    summary.blocked_reason && h("p.notice.warnings.plain", summary.blocked_reason),
    summary.short > 0 && h("p.notice.warnings", `A seat was absent from ${counted(summary.short, "row")}.`),
    summary.warnings.map((text) => h("p.notice.plain", text)),
  ];
}

function whyStopped({ summary: { stopped, pending, rows }, limit, is_local }) {
  if (is_local) return "To go on, run the batch again where it was started.";
  if (stopped?.code === "budget") return "The cap does not cover another row. Set a higher one to go on.";
  if (stopped?.code === "table_changed") return `${stopped.message} Resume keeps it. To redo it, send the sheet again.`;
  const isPilot = limit && pending > rows - limit;
  if (stopped) return stopped.message + (isPilot ? ` It is set to run only the first ${counted(limit, "row")}.` : "");
  return `Resume runs the ${counted(isPilot ? pending - rows + limit : pending, "row")} still to come.`;
}

function figures(batch) {
  const { summary, replaced_usage: replaced, max_cost_usd, max_total_tokens } = batch;
  const spent = spentBy(batch);
  const { projected_cost_usd, projected_tokens, succeeded, rows } = summary;
  const { reserved_cost_usd, lost_calls, lost_cost_usd } = summary;
  const projection = projected_cost_usd
    ? dollars(projected_cost_usd)
    : projected_tokens && `${number(projected_tokens)} tokens`;
  return [
    figure("Spent", cost(spent), max_cost_usd && `of a cap of ${dollars(max_cost_usd)}`),
    figure("Tokens", tokens(spent), max_total_tokens && `of a cap of ${number(max_total_tokens)}`),
    replaced.model_calls > 0 &&
      figure("Replaced rows", replaced.cost_usd ? cost(replaced) : `${tokens(replaced)} tokens`, "of what is spent"),
    reserved_cost_usd > 0 && figure("Set aside", dollars(reserved_cost_usd), "of that, for deferred calls"),
    lost_calls > 0 &&
      figure("Lost calls", number(lost_calls), lost_cost_usd > 0 && `counted as ${dollars(lost_cost_usd)}`),
    projection && succeeded + summary.failed < rows
      ? figure("Whole sheet", `≈${projection}`, "from the rows so far")
      : null,
  ];
}

function offerActions(batch) {
  const { status, summary, max_cost_usd, max_total_tokens } = batch;
  const isHalted = status === "stopped" || isStopping(batch);
  const offered = {
    raise: status !== "done",
    resume: isHalted && summary.stopped?.code !== "budget",
    retry: status !== "working" && summary.failed > summary.unusable,
    absent: status !== "working" && summary.short > 0,
    stop: status === "working" && !isHalted,
  };
  for (const button of form.querySelectorAll("button")) button.hidden = !offered[button.value];
  if (!find("#new-cap")) return;
  find("#new-cap").hidden = !offered.raise;
  find("[value=raise]", form).textContent = isHalted ? "Set the cap and go on" : "Set the cap";
  if (isFirstLook && max_total_tokens && !max_cost_usd) form.elements.unit.value = "max_total_tokens";
  isFirstLook = false;
}

onSubmit(form, async (data, action) => {
  if (action === "raise" && !data.get("cap")) throw new InputError("Type the new cap first.");
  const retries = { retry_failed: action === "retry", retry_absent: action === "absent" };
  retries.only_retries = action !== "resume";
  if (action === "stop") await post(`batches/${id}/stop`);
  else await post(`batches/${id}/resume`, action === "raise" ? capOf(data) : retries);
  if (action === "raise") form.elements.cap.value = "";
  refresh();
});

poll(refresh, 1000);
