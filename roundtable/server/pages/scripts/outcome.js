// The result with its citations, and the picture of positions. The server draws both, with the reports' macros.

import { ApiError, get, readText, request } from "./api.js";
import { announce, fill, find, fromServer, h } from "./dom.js";

/** `run` may be older than what the server draws. Then the outcome waits for the next call. */
export async function drawOutcome(run) {
  const response = await request(`runs/${run.id}/outcome`);
  if (response.redirected) throw new ApiError(401, "unauthorized", "You are logged out.");
  const parts = fromServer(await readText(response));
  const outcome = find("#outcome", parts);
  const positions = find("#positions", parts);
  if (find("#positions details[open]")) find("details", positions).open = true;
  find("#positions").replaceWith(positions);
  colourPositions();

  const { status } = outcome.dataset;
  if (status !== run.status || status === find("#outcome").dataset.status) return;
  find("#outcome").replaceWith(outcome);
  if (run.result) {
    setUpCitations(outcome, run);
    offerCopy(find("#copy"), run.result.answer);
  }
}

/** A seat's position gets the colour that it has in the picture. */
export function colourPositions() {
  const marks = [...document.querySelectorAll("#positions [data-place]")];
  const hues = new Map(marks.map((mark) => [mark.dataset.place, mark.getAttribute("class")]));
  for (const turn of document.querySelectorAll(".turn[data-place]")) {
    find(":scope > footer .position", turn)?.setAttribute("class", `position ${hues.get(turn.dataset.place) ?? ""}`);
  }
}

function offerCopy(button, text) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    button.textContent = await navigator.clipboard.writeText(text).then(
      () => "Copied",
      () => "Not allowed",
    );
    announce(button.textContent);
  });
}

const BRACKETED = /(\[[^[\]]+\])/;

// A citation opens its passage, from the list of quotes and from its place in the answer.
function setUpCitations(outcome, run) {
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
