import { ApiError, readText, request } from "./api.js";
import { announce, fill, find, fromServer, h } from "./dom.js";
import { counted, number } from "./format.js";
import { onSubmit } from "./forms.js";
import { sleep } from "./pacing.js";
import { Card } from "./review-card.js";
import { Sitting } from "./sitting.js";

// A key that is pressed twice must not also decide the next row, which nobody has read.
const DEAF_MS = 300;

const { batch, order, fewestLabels } = find("#sitting").dataset;
const sitting = new Sitting(batch, order);
const desk = find("#desk");
const address = new URL(location);
let card = null;
let ahead = {};

async function fetchCard(runId) {
  const response = await request(`runs/${runId}/review-card`).catch((error) => {
    throw error.mayPass ? error : new ApiError(error.status, error.code, "This row has no result for you to review.");
  });
  if (response.redirected) throw new ApiError(401, "unauthorized", "You are logged out.");
  return readText(response);
}

/** Shows this run, or else the next in the queue, and reads the one after it meanwhile. */
async function show(wanted) {
  const next = await sitting.next();
  const runId = wanted ?? next;
  const html = runId && ((ahead.runId === runId && (await ahead.html)) || (await fetchCard(runId)));
  const following = sitting.after(runId);
  ahead = following ? { runId: following, html: fetchCard(following).catch(() => null) } : {};
  card = html ? new Card(find("#card", fromServer(html))) : null;
  fill(desk, card?.element);
  showProgress();
  if (!card) return showEnd();
  onSubmit(card.form, (_, action) => exclusively(() => decide(action)));
  desk.focus({ preventScroll: true });
  scrollTo(0, 0);
  card.reveal();
  announce(card.name);
}

async function showOrOffer(wanted) {
  find("#finished").hidden = true;
  await show(wanted).catch((error) => {
    if (!(error instanceof ApiError)) throw error;
    card = null;
    const again = h("button", error.mayPass ? "Try again" : "Go on");
    again.onclick = () => exclusively(() => showOrOffer(error.mayPass ? wanted : undefined));
    fill(desk, h("p.notice.failed", { role: "alert" }, error.message), again);
  });
}

async function decide(action) {
  if (action === "skip") {
    sitting.skip(card);
    tell(`${card.name} was skipped.`);
  } else {
    const verdict = action.startsWith("verdict:") ? action.slice("verdict:".length) : undefined;
    await sitting.save(card, card.said(verdict)).then(
      (review) => tell(`${card.name} was ${outcomeOf(review)}.`),
      (error) => {
        if (error.code !== "already_reviewed") throw error;
        tell(`${card.name} was not saved: ${error.message}`, "error");
      },
    );
  }
  address.searchParams.delete("run");
  history.replaceState(history.state, "", address);
  await showOrOffer();
}

function outcomeOf({ status, verdict, corrected_fields }) {
  if (status === "confirmed") return status;
  return corrected_fields.length ? `corrected in ${corrected_fields.join(", ")}` : `corrected to ${verdict}`;
}

async function undo() {
  try {
    const { runId, name } = await sitting.undo();
    tell(`${name} is back.`);
    await showOrOffer(runId);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    tell(error.message, "error");
  }
}

/** Does one thing at a time. */
async function exclusively(work) {
  if (desk.ariaBusy) return;
  desk.ariaBusy = "true";
  try {
    await Promise.all([work(), sleep(DEAF_MS)]);
  } finally {
    desk.ariaBusy = null;
  }
}

function tell(text, className = "") {
  Object.assign(find("#last p"), { textContent: text, className });
}

function showProgress() {
  find("#so-far").textContent = `${number(sitting.reviewed)} reviewed · ${number(sitting.left)} left`;
  find("#to-calibration").hidden = order !== "random" || sitting.reviewed < Number(fewestLabels);
  find("#undo").hidden = !sitting.canUndo;
}

function showEnd() {
  const { left, reviewed, skipped } = sitting;
  const withOthers = left - skipped.length;
  const reasons = [
    skipped.length && `You skipped ${counted(skipped.length, "row")}.`,
    withOthers > 0 && `Other reviewers hold ${counted(withOthers, "row")}.`,
  ];
  const box = Object.assign(find("#finished"), { hidden: false });
  const heading = reviewed ? "Every answered row is reviewed" : "No row has an answer yet";
  find("h2", box).textContent = left ? "No row is left for you" : heading;
  find("p", box).textContent = reasons.filter(Boolean).join(" ");
  find("#again").hidden = !left && reviewed > 0;
  box.focus();
}

find("#undo").addEventListener("click", () => exclusively(undo));
find("#again").addEventListener("click", () => {
  sitting.takeUpSkipped();
  exclusively(showOrOffer);
});

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=radio]), textarea");
  if (isTyping && event.key === "Escape") desk.focus({ preventScroll: true });
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || event.repeat || desk.ariaBusy) return;
  const key = event.key.toLowerCase();
  if (key === "u" && sitting.canUndo) exclusively(undo);
  else if (card?.press(key)) event.preventDefault();
});
addEventListener("pagehide", () => sitting.release());

exclusively(() => showOrOffer(address.searchParams.get("run")?.replace(/\W/g, "") || undefined));
