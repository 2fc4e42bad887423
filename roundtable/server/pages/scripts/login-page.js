import { request } from "./api.js";
import { find } from "./dom.js";
import { InputError, leaveFor, onSubmit } from "./forms.js";
import { root } from "./settings.js";

/** The page that was wanted, below the root. It comes from the address bar, so it must not lead to another site. */
function destination() {
  const next = new URLSearchParams(location.search).get("next") ?? "";
  const path = next.startsWith(root) ? next.slice(root.length) : "";
  return /^(new|runs|batches|queue)\b/.test(path) ? path : "";
}

find("#again")?.setAttribute("href", root + destination());

onSubmit(find("#login"), async (data) => {
  const headers = { Authorization: `Bearer ${data.get("key").trim()}` };
  await request("v1/login", { method: "POST", headers }).catch((error) => {
    throw error.status === 401
      ? new InputError("This key is unknown, revoked or expired. Check that it is whole.")
      : error;
  });
  await leaveFor(destination());
});
