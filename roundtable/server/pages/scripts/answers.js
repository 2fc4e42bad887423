// Sending one answer to each of the pauses that ask the same.

import { post } from "./api.js";

// Of a browser's six connections, one holds the inbox's stream, and one stays free for the rest of the page.
const PARALLEL_REQUESTS = 4;
const CLOSED_ALREADY = ["pause_not_open", "pause_expired"];

/** Gives the number of pauses that took the answer. `onProgress` gets the number that have been sent. */
export async function answerAll(pauses, answer, onProgress) {
  const left = [...pauses];
  let sent = 0;
  let accepted = 0;
  let failure = null;

  async function sendRest() {
    while (left.length && !failure) {
      if (await isAccepted(left.shift(), answer)) accepted += 1;
      onProgress((sent += 1));
    }
  }

  const warn = (event) => left.length && event.preventDefault();
  addEventListener("beforeunload", warn);
  const send = () => sendRest().catch((error) => (failure ??= error));
  await Promise.all(Array.from({ length: PARALLEL_REQUESTS }, send));
  removeEventListener("beforeunload", warn);
  if (failure) throw failure;
  return accepted;
}

async function isAccepted(pause, answer) {
  try {
    return !!(await post(`pauses/${pause.id}/answer`, answer));
  } catch (error) {
    if (CLOSED_ALREADY.includes(error.code)) return false;
    throw error;
  }
}
