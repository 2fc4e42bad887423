// The keys of requests that got no reply. The same request is sent again with the same key, and is done once.

import { realm } from "./settings.js";
import { withSessionStorage } from "./storage.js";

const STORED_AS = `${realm}unconfirmed`;
const keys = new Map(withSessionStorage((storage) => JSON.parse(storage.getItem(STORED_AS))));

export function keyFor(request) {
  if (!keys.has(request)) keys.set(request, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  save();
  return keys.get(request);
}

export function confirm(request) {
  keys.delete(request);
  save();
}

// Launches, forks and notes outlive a reload. An answer may hold a secret, and its question takes only one anyway.
function save() {
  const kept = [...keys].filter(([request]) => request.startsWith("runs"));
  withSessionStorage((storage) => storage.setItem(STORED_AS, JSON.stringify(kept)));
}
