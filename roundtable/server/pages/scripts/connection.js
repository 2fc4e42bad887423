// The banner that shows while the server cannot be reached, or no longer knows us.

import { find, h, redraw } from "./dom.js";
import { me, root } from "./settings.js";

const MESSAGES = {
  open: () => null,
  lost: () => h("p", "The connection is lost. Trying again… What you have typed is kept."),
  loggedOut: () => {
    const href = `${root}login?${new URLSearchParams({ next: location.pathname + location.search })}`;
    return h("p", "You are logged out. What you have typed is kept. ", h("a", { href }, "Log in again"));
  },
};

let isLeaving = false;
// Leaving the page cuts its requests off, which is no news. A download also begins by leaving, but stays.
addEventListener("beforeunload", () => {
  isLeaving = true;
  setTimeout(() => (isLeaving = false), 1000);
});

export function setConnection(state) {
  if (me && !isLeaving) redraw(find("#connection"), state, MESSAGES[state]);
}
