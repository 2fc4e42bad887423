// The result with its citations, and the picture of positions. The server draws both, with the reports' macros.

import { ApiError, get, readText, request } from "./api.js";
import { announce, fill, find, fromServer, h } from "./dom.js";

/** A run that is resumed may fail again between two looks, so its status alone does not tell. */
export function isOutdated(run) {
  const { status, seq } = find("#outcome").dataset;
  return status !== run.status || (status === "failed" && Number(seq) < run.last_seq);
}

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
  find("#what-ran").replaceWith(find("#what-ran", parts));
  if (!isOutdated(run) || outcome.dataset.status !== run.status) return;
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

// A citation opens its passage, from the list of quotes and from its place in the answer.
function setUpCitations(outcome, run) {
  outcome.addEventListener("click", (event) => {
    const index = event.target.closest("[data-citation]")?.dataset.citation;
    if (index === undefined) return;
    event.preventDefault();
    openPassage(run, index);
  });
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
