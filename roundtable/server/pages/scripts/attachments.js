// The files that a form attaches. Each goes up as soon as it is picked or dropped.

import { upload } from "./api.js";
import { fill, find, h } from "./dom.js";
import { InputError } from "./forms.js";

/** Returns a function that waits for all the files, and gives their ids. */
export function attachments(form) {
  const [picker, list] = [find(".attachments [type=file]", form), find(".attachments ul", form)];
  const kept = form.elements.attached;
  const files = new Set(JSON.parse(kept.value));

  function show() {
    fill(list, [...files].map(chip));
    kept.value = JSON.stringify([...files].filter((file) => file.id));
    kept.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function chip(file) {
    const remove = h("button.quiet", { type: "button", "aria-label": `Remove ${file.name}` }, "×");
    remove.onclick = () => {
      files.delete(file);
      show();
      picker.focus();
    };
    const remark = file.failure ?? (file.id ? file.warnings.join(" ") : "Reading…");
    const isBad = file.failure || file.readable === false;
    return h("li", { class: isBad && "failed" }, h("bdi", file.name), h("span.hint", remark), remove);
  }

  function add(content) {
    const [file, body] = [{ name: content.name }, new FormData()];
    body.set("file", content);
    file.arrival = upload("sources", body)
      .catch((error) => ({ failure: error.message }))
      .then((news) => Object.assign(file, news))
      .then(show);
    files.add(file);
    show();
  }

  picker.addEventListener("change", () => {
    [...picker.files].forEach(add);
    picker.value = "";
  });
  const zone = picker.closest(".composer") ?? picker.closest(".attachments");
  for (const type of ["dragover", "drop"]) {
    zone.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      if (type === "drop") [...event.dataTransfer.files].forEach(add);
    });
  }
  fill(list, [...files].map(chip));

  return async () => {
    await Promise.all([...files].map((file) => file.arrival));
    const failed = [...files].find((file) => file.failure);
    if (failed) throw new InputError(`${failed.name} was not uploaded. Remove it, or attach it again.`);
    return [...files].map((file) => file.id);
  };
}
