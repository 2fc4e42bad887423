// When to ask the server: not twice at once, not in vain, and not for a tab that nobody sees.

import { ApiError } from "./api.js";

const RETRY_MS = 2000;
const LONGEST_REST_MS = 1500;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A function that does `work` soon. Calls during the work lead to one more. A failure that may pass is retried. */
export function coalesced(work, { restMs = 100, onRefusal = () => {} } = {}) {
  let isWanted = false;
  let isWorking = false;
  return async () => {
    isWanted = true;
    if (isWorking) return;
    isWorking = true;
    try {
      while (isWanted) {
        isWanted = false;
        const began = performance.now();
        await work().catch(async (error) => {
          if (!(error instanceof ApiError)) throw error;
          if (!error.mayPass) return onRefusal(error);
          isWanted = true;
          await sleep(RETRY_MS);
        });
        // Slow work earns a longer rest, so that a large inbox or a busy server is not asked without a break.
        await sleep(Math.max(restMs, Math.min(performance.now() - began, LONGEST_REST_MS)));
      }
    } finally {
      isWorking = false;
    }
  };
}

/** Calls `refresh` now, then every so often while the tab is seen, and as soon as it is seen again. */
export function poll(refresh, everyMs) {
  const ifSeen = () => document.hidden || refresh();
  refresh();
  setInterval(ifSeen, everyMs);
  document.addEventListener("visibilitychange", ifSeen);
}
