// A model's text as it grows. The server renders its Markdown, and what came since is shown plain at the end.

import { post } from "./api.js";
import { fill, fromServer, h } from "./dom.js";
import { coalesced } from "./pacing.js";

// What POST /v1/markdown takes at once. A longer text stays plain.
const MAX_TEXTS = 100;
const MAX_CHARS = 200_000;
const BLOCKS = "p, ul, ol, li, blockquote, pre, h4, h5, h6";

const MARKS = /[*_`$~\\\n]|\]\(/;

const unrendered = new Set();

export class Prose {
  text = "";
  #rendered = "";
  #tail = h("span.plain");

  /** `options` are those of POST /v1/markdown. */
  constructor(options = {}) {
    this.options = options;
    this.element = h(options.inline ? "bdi" : "div.prose");
  }

  show(text) {
    if (!this.#rendered || !text.startsWith(this.#rendered)) {
      this.#rendered = "";
      fill(this.element, this.options.inline ? this.#tail : text ? h("p", { dir: "auto" }, this.#tail) : null);
    }
    this.text = text;
    this.#tail.textContent = text.slice(this.#rendered.length);
    if (this.#tail.textContent.trim() && text.length <= MAX_CHARS) {
      unrendered.add(this);
      queueMicrotask(render);
    }
  }

  /** `html` is for `text`, which may have grown since, or been taken back. */
  take(text, html) {
    if (this.text.startsWith(text)) {
      let last = fill(this.element, fromServer(html));
      while (last.lastElementChild?.matches(BLOCKS)) last = last.lastElementChild;
      last.append(this.#tail);
      this.#rendered = text;
    }
    this.show(this.text);
  }
}

/** A short text that does not grow, such as a question. Most have no marks, and need no request. */
export function formatted(text, options) {
  if (!MARKS.test(text)) return h("bdi", text);
  const prose = new Prose(options);
  prose.show(text);
  return prose.element;
}

const render = coalesced(
  async () => {
    const batch = nextBatch();
    if (!batch.length) return;
    const { html } = await post("markdown", { texts: batch.map(({ text }) => text), ...batch[0].prose.options });
    batch.forEach(({ prose, text }, place) => {
      unrendered.delete(prose);
      prose.take(text, html[place]);
    });
    if (unrendered.size) render();
  },
  { restMs: 300 },
);

function nextBatch() {
  const batch = [];
  let room = MAX_CHARS;
  for (const prose of unrendered) {
    if (batch.length && JSON.stringify(prose.options) !== JSON.stringify(batch[0].prose.options)) continue;
    const text = prose.text.slice(0, MAX_CHARS).trimEnd();
    if ((room -= text.length) < 0 || batch.length === MAX_TEXTS) break;
    batch.push({ prose, text });
  }
  return batch;
}
