// A run, live. Its events build the discussion, and each stored one prompts a fresh look at the run itself.

import { get } from "./api.js";
import { announce, fill, find, h, redraw } from "./dom.js";
import { badge, cost, excerpt, figure, tokens } from "./format.js";
import { colourPositions, drawOutcome, isOutdated } from "./outcome.js";
import { coalesced } from "./pacing.js";
import { keepUnderPointer, pointTo } from "./place.js";
import { Questions } from "./questions.js";
import { hasEnded, setUpActions, waitsToRetry } from "./run-actions.js";
import { root, words } from "./settings.js";
import { follow } from "./stream.js";
import { Timeline } from "./timeline.js";
import { loading } from "./turn.js";

const ACTIVITIES = { manager_dispatch: "The manager is deciding what comes next…", validation: "Checking the result…" };
const CHANGES_PICTURE = ["round.started", "turn.completed", "turn.failed"];

const { id } = find("#run").dataset;
const timeline = new Timeline(id);
const questions = new Questions(find("#questions"), { runId: id });
const offerActions = setUpActions(id, timeline, watch);
let run = null;
let lastSeq = 0;
let drawnSeq = -1;
let pictureSeq = 0;
let revealedPauseId;
let watching = null;

const refresh = coalesced(
  async () => {
    const before = run;
    run = await get(`runs/${id}`);
    showStatus();
    offerActions(run);
    questions.show(run.pauses.map((pause) => [pause]));
    const isNews = isOutdated(run);
    if (pictureSeq > drawnSeq || isNews) {
      await drawOutcome(run);
      drawnSeq = run.last_seq;
    }
    colourPositions();
    if (before && isNews) onNewStatus();
    if (!before) showThread();
    if (lastSeq >= run.last_seq) await onCaughtUp();
  },
  { restMs: 200, onRefusal: showFailure },
);

const showThread = coalesced(async () => {
  const { items } = await get("runs", { session_id: run.session_id, limit: 20 });
  const link = (one) => h("a", { href: `${root}runs/${one.id}`, dir: "auto" }, excerpt(one.task, 90));
  const item = (one) => h("li", one.id === id ? h("b", { dir: "auto" }, excerpt(one.task, 90)) : link(one));
  fill(find("#thread ol"), items.reverse().map(item));
  find("#thread").hidden = items.length < 2;
});

// A hidden tab gives up its connection, of which a browser has only six for a host. It catches up when seen.
function watch() {
  watching?.abort();
  if (document.hidden) return;
  const { signal } = (watching = new AbortController());
  follow(() => `runs/${id}/events?after=${lastSeq}`, { signal, onOpen: refresh, onData: take }).catch(showFailure);
}

function take(event) {
  if (event.type === "stream.gap" && "cursor" in event.data) return location.reload();
  keepUnderPointer(() => timeline.take(event));
  if (event.type === "model.loading" && run?.stage in ACTIVITIES) showActivity(loading(event.data));
  if (event.seq === null) return;
  lastSeq = event.seq;
  if (CHANGES_PICTURE.includes(event.type)) pictureSeq = lastSeq;
  refresh();
}

function showStatus() {
  redraw(find("#run-status dl"), [run.status, run.usage], () => [
    figure("Status", badge(run.status)),
    figure("Cost", cost(run.usage)),
    figure("Tokens", tokens(run.usage)),
  ]);
  const next = waitsToRetry(run) && `Next try at ${new Date(run.retry_at).toLocaleTimeString("en-GB")}.`;
  const queued = [run.blocked_reason, next].filter(Boolean).join(" ") || "Waiting for a worker…";
  showActivity({ queued, running: ACTIVITIES[run.stage] }[run.status]);
}

function showActivity(text) {
  redraw(find("#activity"), text ?? "", (shown) => shown).hidden = !text;
}

function onNewStatus() {
  announce(`The run is now: ${words.STATES[run.status]}.`);
  if (hasEnded(run)) pointTo(find("#outcome"), run.result ? "The answer is ready" : "The run has stopped");
}

// The discussion is now as long as it will be, until the run moves on.
async function onCaughtUp() {
  const [pause] = run.pauses;
  const isBusy = isTyping() || find("#questions").matches(":hover");
  if (pause && pause.id !== revealedPauseId && !isBusy) find("#questions").scrollIntoView({ block: "nearest" });
  revealedPauseId = pause?.id;
  if (run.status === "cancelled") await showCutOffText();
}

const isTyping = () => document.activeElement.matches("textarea") && document.activeElement.value !== "";

async function showCutOffText() {
  const { messages } = await get(`sessions/${run.session_id}`);
  for (const message of messages) if (message.run_id === id && message.cut_off) timeline.showCutOff(message);
}

function showFailure(error) {
  fill(find("#outcome"), h("p.notice.failed", `${error.message} `, h("a", { href: `${root}runs` }, "See all runs")));
  pointTo(find("#outcome"), "The run cannot be shown");
  if (!("status" in error)) throw error;
}

// A reader who is at the end of the discussion stays there as it grows.
function keepUp() {
  const page = document.documentElement;
  let height = page.scrollHeight;
  new ResizeObserver(() => {
    const wasAtEnd = scrollY > 0 && scrollY + innerHeight >= height - 40;
    height = page.scrollHeight;
    if (wasAtEnd && run?.status === "running") scrollTo({ top: height });
  }).observe(find("#discussion"));
}

find("#activity").before(timeline.element);
document.addEventListener("visibilitychange", watch);
keepUp();
refresh();
watch();
