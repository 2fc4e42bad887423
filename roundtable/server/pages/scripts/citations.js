// A citation opens its passage, from the list of quotes and from its place in the answer.

import { get } from "./api.js";
import { fill, find, h } from "./dom.js";

const BRACKETED = /(\[[^[\]]+\])/;

export function setUpCitations(outcome, run) {
  const { citations } = run.result;
  const texts = document.createTreeWalker(find(".answer", outcome), NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (texts.nextNode()) if (!texts.currentNode.parentNode.closest("pre, a")) nodes.push(texts.currentNode);
  for (const node of nodes) node.replaceWith(...node.data.split(BRACKETED).map((part) => marked(part, citations)));

  outcome.addEventListener("click", (event) => {
    const index = event.target.closest("[data-citation]")?.dataset.citation;
    if (index === undefined) return;
    event.preventDefault();
    openPassage(run, index);
  });
}

// Only the exact form counts as verified, so that a false quote cannot borrow the mark of a true one within it.
function marked(text, citations) {
  if (!BRACKETED.test(text)) return text;
  if (citations.some(({ verified, quote }) => !verified && text.includes(quote))) {
    return h("a.cite.doubtful", { href: "#quotes" }, text, h("b", " ✗ unverified"));
  }
  const index = citations.findIndex(({ source, quote }) => text === `[${source}: "${quote}"]`);
  return index < 0 ? text : h("a.cite", { href: "#quotes", "data-citation": index, title: "Show the passage" }, text);
}

async function openPassage(run, index) {
  const dialog = find("#passage");
  const { source, locator } = run.result.citations[index];
  const body = fill(find("div", dialog), h("p.loading", "Finding the passage…"));
  find("h2", dialog).textContent = `${source}, ${locator}`;
  dialog.dataset.showing = index;
  dialog.showModal();
  const shown = await get(`runs/${run.id}/passage`, { citation: index }).then(
    ({ before, quote, after }) => [before, h("mark", quote), after],
    (error) => h("p.error", error.message),
  );
  if (dialog.dataset.showing === index) find("mark", fill(body, shown))?.scrollIntoView({ block: "nearest" });
}
