// Reading server-sent events. Unlike EventSource, this sees the status, and notices a connection that has gone silent.

import { ApiError, parseJson, request } from "./api.js";
import { sleep } from "./pacing.js";

// The server sends a heartbeat every ten seconds.
const SILENCE_MS = 30_000;
const [FIRST_WAIT_MS, LONGEST_WAIT_MS] = [250, 5000];

/**
 * Reads until `signal` aborts or the server says that there is no more, and reconnects in between.
 * `path` is a function, so that each connection can start after the last event that came.
 */
export async function follow(path, { signal, onOpen, onData }) {
  for (let waitMs = FIRST_WAIT_MS; !signal.aborted; waitMs = Math.min(2 * waitMs, LONGEST_WAIT_MS)) {
    const watchdog = new Watchdog();
    watchdog.feed();
    try {
      const response = await request(`v1/${path()}`, { signal: AbortSignal.any([signal, watchdog.signal]) });
      onOpen();
      if (response.status === 204) return;
      for await (const line of linesOf(response)) {
        watchdog.feed();
        if (line.startsWith("data: ") && !signal.aborted) onData(parseJson(line.slice("data: ".length)));
        if (line === ": heartbeat") waitMs = FIRST_WAIT_MS;
      }
    } catch (error) {
      if (!(error instanceof ApiError && error.mayPass)) throw error;
    } finally {
      watchdog.abort();
    }
    await sleep(waitMs);
  }
}

// A broken connection ends the lines like a closed one, and the half line that it leaves is dropped.
async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (true) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    yield* lines;
  }
}

class Watchdog extends AbortController {
  #timer;

  feed() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.abort(new DOMException("Silence", "TimeoutError")), SILENCE_MS);
  }
}
