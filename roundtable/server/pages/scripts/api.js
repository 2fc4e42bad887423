// Calling /v1 with the browser's cookie, with a banner while the server cannot be reached or no longer knows us.

import { find, h, redraw } from "./dom.js";
import { csrf, me, pageUser, root, storagePrefix, withSessionStorage } from "./settings.js";

const TIMEOUT_MS = 120_000;
const UNREACHABLE = "The server cannot be reached. Nothing is lost: try again in a moment.";

let csrfToken = csrf;

export class ApiError extends Error {
  constructor(status, code, message) {
    super(message);
    Object.assign(this, { status, code });
  }

  /** Whether the same request may work later. */
  get mayPass() {
    return [0, 401, 429].includes(this.status) || this.status >= 500;
  }
}

export async function get(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return readJson(await request(`v1/${path}?${new URLSearchParams(pairs)}`));
}

export async function post(path, body = {}, options = {}) {
  const text = JSON.stringify(body);
  const key = keyFor(path + text);
  const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
  const reply = await change(path, { body: text, ...options }, headers);
  confirm(path + text);
  return reply;
}

export function remove(path) {
  return change(path, { method: "DELETE" });
}

export function upload(path, formData) {
  return change(path, { body: formData, signal: null }); // A large file may take any time.
}

/** Like `fetch`, below the app's root. Every failure is an ApiError. */
export async function request(path, options = {}) {
  const headers = { ...options.headers, ...(me && { "X-Page-User": pageUser }) };
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(root + path, { signal, ...options, headers }).catch((error) => {
    if (error.name !== "AbortError") setConnection("lost");
    unreachable();
  });
  const { status } = response;
  if (status !== 401) setConnection(status > 501 ? "lost" : "open");
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `The server answered with status ${status}.` }));
  if (status !== 401 || !me) throw new ApiError(status, problem.code, problem.detail);
  const why = problem.code === "another_user" ? problem.detail : "You are logged out.";
  setConnection("loggedOut", why);
  throw new ApiError(status, problem.code, `${why} Log in as ${me.user_id}, and try again.`);
}

export function readText(response) {
  return response.text().catch(unreachable);
}

async function change(path, options, headers = {}) {
  const send = () =>
    request(`v1/${path}`, { method: "POST", ...options, headers: { ...headers, "X-CSRF-Token": csrfToken } });
  const response = await send().catch(async (error) => {
    if (error.status === 403 && (await renewToken())) return send();
    throw error;
  });
  return response.status === 204 ? null : readJson(response);
}

// Logging in again, in any tab, changes the token.
async function renewToken() {
  const now = await get("me");
  if (now.csrf_token === csrfToken) return false;
  csrfToken = now.csrf_token;
  return true;
}

async function readJson(response) {
  return parseJson(await readText(response));
}

/** An id of 19 digits in a call's arguments must not be shown rounded. */
export function parseJson(text) {
  return JSON.parse(text, (_, value, context) => {
    const isRounded = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source);
    return isRounded ? BigInt(context.source) : value;
  });
}

function unreachable() {
  throw new ApiError(0, "unreachable", UNREACHABLE);
}

const BANNERS = {
  open: () => null,
  lost: () => h("p", "The connection is lost. Trying again… What you have typed is kept."),
  loggedOut: (why) => {
    const href = `${root}login?${new URLSearchParams({ next: location.pathname + location.search })}`;
    return h("p", h("bdi", why), " What you have typed is kept. ", h("a", { href }, "Log in again"));
  },
};

let isLeaving = false;
// Leaving the page cuts its requests off, which is no news. A download also begins by leaving, but stays.
addEventListener("beforeunload", () => {
  isLeaving = true;
  setTimeout(() => (isLeaving = false), 1000);
});

function setConnection(state, why) {
  if (me && !isLeaving) redraw(find("#connection"), [state, why], () => BANNERS[state](why));
}

// The keys of requests that got no reply. The same request is sent again with the same key, and is done once.
const STORED_AS = `${storagePrefix}unconfirmed`;
const keys = new Map(withSessionStorage((storage) => JSON.parse(storage.getItem(STORED_AS))));

function keyFor(request) {
  if (!keys.has(request)) keys.set(request, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  saveKeys();
  return keys.get(request);
}

function confirm(request) {
  keys.delete(request);
  saveKeys();
}

// Launches, forks and interjections outlive a reload. An answer may hold a secret, and its question takes only one anyway.
function saveKeys() {
  const kept = [...keys].filter(([request]) => request.startsWith("runs"));
  withSessionStorage((storage) => storage.setItem(STORED_AS, JSON.stringify(kept)));
}
