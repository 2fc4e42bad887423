import { find, h } from "./dom.js";
import { filteredRuns } from "./lists.js";
import { root } from "./settings.js";

const batch = new URLSearchParams(location.search).get("batch");

if (batch)
  find("#runs").before(h("p.notice", "Only the rows of one batch. ", h("a", { href: `${root}runs` }, "All runs")));
filteredRuns(find("#runs"), batch ? { batch } : {});
