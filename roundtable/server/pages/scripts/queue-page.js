import { get } from "./api.js";
import { fill, find, h, redraw } from "./dom.js";
import { counted, duration, figure, number } from "./format.js";
import { listing, showRuns } from "./lists.js";
import { coalesced, poll } from "./pacing.js";
import { root, words } from "./settings.js";

// With free workers, a run is taken within a second.
const LONG_WAIT_SECONDS = 10;

function overview(queue) {
  const { counts, oldest_queued: oldest } = queue;
  const hints = {
    queued: oldest && `the oldest for ${duration(oldest.age_seconds)}`,
    running: queue.workers && `on ${counted(queue.workers, "worker")}`,
  };
  const count = (status) => {
    const link = h("a", { href: `${root}runs?status=${status}` }, number(counts[status]));
    return figure(words.STATES[status], link, hints[status]);
  };
  return [
    h("dl.figures", ["queued", "running", "waiting_input"].map(count)),
    h("dl.figures", ["succeeded", "failed", "cancelled"].map(count)),
    concerns(queue).map((parts) => h("p.notice.warnings", parts)),
  ];
}

function concerns({ oldest_queued: oldest, in_flight, blocked, retrying, stale }) {
  const isUnattended = oldest?.age_seconds > LONG_WAIT_SECONDS && !in_flight && !blocked && !retrying;
  return [
    isUnattended && ["No worker is taking runs. Start one with ", h("code", "roundtable worker"), "."],
    blocked && `No worker can take ${counted(blocked, "run")}. The list below says what is missing.`,
    retrying && `Another attempt is due for ${counted(retrying, "run")}.`,
    stale && `The worker of ${counted(stale, "run")} is gone. Any other worker takes over within a minute.`,
  ].filter(Boolean);
}

const refresh = coalesced(
  async () => {
    redraw(find("#queue"), await get("queue"), overview);
  },
  { onRefusal: (error) => fill(find("#queue"), h("p.error", error.message)) },
);

poll(refresh, 2000);
listing(find("#active"), "runs", { show: showRuns, query: () => ({ status: ["queued", "running"] }) });
