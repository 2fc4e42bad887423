// What every page does: the inbox's count, times that stay true, and logging out.

import { post } from "./api.js";
import { find } from "./dom.js";
import { forgetDraftsAtLogout, forgetOldDrafts } from "./drafts.js";
import { counted, updateTime } from "./format.js";
import { leaveFor, onSubmit } from "./forms.js";
import { onInbox } from "./inbox-feed.js";
import { poll } from "./pacing.js";

const title = document.title;

onInbox(({ length }) => {
  document.title = length ? `(${length}) ${title}` : title;
  Object.assign(find("#count"), { textContent: length, hidden: !length, title: counted(length, "open question") });
});

onSubmit(find("#account"), async () => {
  await post("logout").catch((error) => {
    if (error.status !== 401) throw error;
  });
  forgetDraftsAtLogout();
  await leaveFor("login");
});

poll(() => document.querySelectorAll("time").forEach(updateTime), 15_000);
forgetOldDrafts();

// A page that the Back button restores has dead streams, and may have a form that is still busy.
addEventListener("pageshow", (event) => event.persisted && location.reload());
