// The result and the picture of positions. The server draws both, with the macros that reports use.

import { ApiError, readText, request } from "./api.js";
import { setUpCitations } from "./citations.js";
import { announce, find, fromServer } from "./dom.js";

/** `run` may be older than what the server draws. Then the outcome waits for the next call. */
export async function drawOutcome(run) {
  const response = await request(`runs/${run.id}/outcome`);
  if (response.redirected) throw new ApiError(401, "unauthorized", "You are logged out.");
  const parts = fromServer(await readText(response));
  const [outcome, positions] = [find("#outcome", parts), find("#positions", parts)];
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
  const camps = new Map(marks.map((mark) => [mark.dataset.place, mark.getAttribute("class")]));
  for (const turn of document.querySelectorAll(".turn[data-place]")) {
    find(":scope > footer .position", turn)?.setAttribute("class", `position ${camps.get(turn.dataset.place) ?? ""}`);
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
