// Reading server-sent events. Unlike EventSource, this sees the status, and notices a connection that has gone silent.

import { ApiError, parseJson, request } from "./api.js";
import { sleep } from "./pacing.js";

// The server sends a heartbeat every ten seconds.
const SILENCE_MS = 30_000;
const FIRST_WAIT_MS = 250;
const LONGEST_WAIT_MS = 5000;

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
      for await (const lines of framesOf(response, () => watchdog.feed())) {
        const data = dataOf(lines);
        if (data && !signal.aborted) onData(parseJson(data));
        if (lines.includes(": heartbeat")) waitMs = FIRST_WAIT_MS;
      }
    } catch (error) {
      if (!(error instanceof ApiError && error.mayPass)) throw error;
    } finally {
      watchdog.abort();
    }
    await sleep(waitMs);
  }
}

function dataOf(lines) {
  return lines.flatMap((line) => line.match(/^data: ?(.*)/s)?.[1] ?? []).join("\n");
}

// The lines up to each blank one. A broken connection ends like a closed one, and the half frame is dropped.
async function* framesOf(response, onChunk) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  const frame = [];
  while (true) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    onChunk();
    const lines = (unfinished + value).split(/\r\n|\r(?!$)|\n/); // A last CR may be half of a CRLF.
    unfinished = lines.pop();
    for (const line of lines) {
      if (line) frame.push(line);
      else yield frame.splice(0);
    }
  }
}

class Watchdog extends AbortController {
  #timer;

  feed() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.abort(new DOMException("Silence", "TimeoutError")), SILENCE_MS);
  }
}
