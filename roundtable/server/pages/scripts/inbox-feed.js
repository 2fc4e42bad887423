// The user's inbox, kept fresh. A browser opens only six connections to a host, so one tab streams for all.

import { get } from "./api.js";
import { coalesced, poll } from "./pacing.js";
import { me, storagePrefix } from "./settings.js";
import { follow } from "./stream.js";

const tabs = new BroadcastChannel(`${storagePrefix}inbox`);
const listeners = [];
let latest = null;

/** `listener` gets the groups of open pauses, now and after each change. */
export function onInbox(listener) {
  listeners.push(listener);
  if (latest) listener(latest.groups);
}

function take(news) {
  if (latest && latest.askedAt > news.askedAt) return;
  latest = news;
  for (const listener of listeners) listener(news.groups);
}

const refresh = coalesced(
  async () => {
    const news = { askedAt: Date.now(), groups: (await get("inbox", { user_id: me.user_id })).items };
    tabs.postMessage(news);
    take(news);
  },
  { restMs: 300 },
);

function stream(signal) {
  return follow(() => "pauses/stream", { signal, onOpen: refresh, onData: refresh });
}

// The tab that was seen last takes the stream over, since a phone may freeze the others.
function streamWhenLeading() {
  let claim;
  const lead = async (options) => {
    claim?.abort();
    const mine = (claim = new AbortController());
    const wish = options.steal ? options : { signal: mine.signal };
    await navigator.locks.request(`${storagePrefix}inbox`, wish, () => stream(mine.signal)).catch(unlessAborted);
    if (claim === mine) lead({ steal: false });
  };
  lead({ steal: !document.hidden });
  document.addEventListener("visibilitychange", () => document.hidden || lead({ steal: true }));
}

function unlessAborted(error) {
  if (error.name !== "AbortError") throw error;
}

tabs.onmessage = (message) => take(message.data);
if (navigator.locks) {
  refresh();
  streamWhenLeading();
} else {
  // Browsers have no locks on plain HTTP, except on localhost.
  poll(refresh, 2000);
  setInterval(refresh, 30_000);
}
