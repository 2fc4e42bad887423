// One reviewer's way through a batch: the rows that the server keeps for them, and those that they are through with.

import { ApiError, post, remove } from "./api.js";

const AT_A_TIME = 10;
// The server keeps rows for half an hour.
const KEPT_MS = 25 * 60_000;

export class Sitting {
  reviewed = 0;
  left = 0;
  #path;
  #order;
  // Not stored, since a duplicated tab must be another reviewer.
  #reviewer = crypto.getRandomValues(new Uint32Array(4)).join("-");
  #waiting = [];
  #askedAt = 0;
  // Each has `runId` and `name`, and unless it was skipped its `draft` and the review that it had `before`, or null.
  #done = [];

  constructor(batchId, order) {
    this.#path = `batches/${batchId}/to-review`;
    this.#order = order;
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get skipped() {
    return this.#done.filter(({ before }) => before === undefined).map(({ runId }) => runId);
  }

  /** The run that is likely to come after this one. */
  after(runId) {
    return this.#waiting.find((other) => other !== runId);
  }

  /** The run to review now, if there is one. */
  async next() {
    if (!this.#waiting.length || Date.now() - this.#askedAt > KEPT_MS) await this.#ask();
    return this.#waiting[0];
  }

  /** Gives the stored review. A row that someone else has reviewed meanwhile is refused, and leaves the queue. */
  async save({ runId, name, before, draft }, said) {
    const { review } = await post(`runs/${runId}/review`, { ...said, replace: before !== null }).catch((error) => {
      if (error.code === "already_reviewed") this.#pass(runId, 1);
      throw error;
    });
    draft.forget();
    this.#done.push({ runId, name, before, draft });
    this.#pass(runId, before ? 0 : 1);
    return review;
  }

  skip({ runId, name }) {
    this.#done.push({ runId, name });
    this.#pass(runId, 0);
  }

  /** Takes back the last review or skip, and gives that row. */
  async undo() {
    const last = this.#done.at(-1);
    const { runId, before } = last;
    if (before === null) await remove(`runs/${runId}/review`);
    if (before) await post(`runs/${runId}/review`, { verdict: before.verdict, data: before.data, note: before.note });
    last.draft?.save();
    this.#done.pop();
    this.#waiting = [];
    await this.#ask(); // It may have come with an earlier handful, which is no longer kept for us.
    return last;
  }

  takeUpSkipped() {
    this.#done = this.#done.filter(({ before }) => before !== undefined);
  }

  /** Leaves the rows that were not reached to other reviewers. It outlives the page. */
  release() {
    post(this.#path, { reviewer: this.#reviewer, limit: 0 }, { keepalive: true }).catch((error) => {
      if (!(error instanceof ApiError)) throw error;
    });
  }

  async #ask() {
    const wanted = { order: this.#order, reviewer: this.#reviewer, limit: AT_A_TIME, skip: this.skipped };
    const { runs, reviewed, left } = await post(this.#path, wanted);
    Object.assign(this, { reviewed, left });
    this.#waiting = runs.map(({ id }) => id);
    this.#askedAt = Date.now();
  }

  #pass(runId, newReviews) {
    this.#waiting = this.#waiting.filter((other) => other !== runId);
    this.reviewed += newReviews;
    this.left -= newReviews;
  }
}
