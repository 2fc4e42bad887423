import { get } from "./api.js";
import { find } from "./dom.js";
import { onInbox } from "./inbox-feed.js";
import { showRuns } from "./lists.js";
import { coalesced, poll } from "./pacing.js";
import { Questions } from "./questions.js";
import { me } from "./settings.js";

const questions = new Questions(find("#questions"), {
  onChange(open) {
    find("#empty").hidden = open > 0;
    find("#keys").hidden = open === 0;
  },
});

const refreshRecent = coalesced(
  async () => {
    const { items } = await get("runs", { user_id: me.user_id, limit: 5 });
    find("#recent").hidden = !items.length;
    showRuns(find("#recent ol"), items);
  },
  { restMs: 500 },
);

onInbox((groups) => {
  find("#loading").hidden = true;
  questions.show(groups.map((group) => group.pauses));
  if (!document.hidden) refreshRecent();
});
poll(refreshRecent, 4000);
