// What the panels share. Text from users and from the server only ever goes into `textContent`.

export const byId = (id) => document.getElementById(id);

export function showNotes(list, notes, kind = "warning") {
  const item = (textContent) =>
    Object.assign(document.createElement("li"), { textContent, className: kind });
  // A screen reader would read the same notes out again.
  if (list.textContent !== notes.join("")) list.replaceChildren(...notes.map(item));
}

export const showError = (list, error) => showNotes(list, [error.message], "error");

/** `choices` are [value, label] pairs. What was chosen stays chosen, if it is still there. */
export function setChoices(select, choices) {
  const chosen = select.value;
  select.replaceChildren(...choices.map(([value, label]) => new Option(label, value)));
  if (choices.some(([value]) => value === chosen)) select.value = chosen;
  select.disabled = !choices.length;
}

/** Wraps `work(signal)` so that each call cancels the one before, which frees the server too. */
export function latestOnly(work, onError) {
  let controller;
  return async () => {
    controller?.abort();
    const { signal } = (controller = new AbortController());
    try {
      await work(signal);
    } catch (error) {
      if (!signal.aborted) onError(error);
    }
  };
}

/** Calls back with each file that is chosen in `input`, or dropped on its label. */
export function onFile(input, receive) {
  const zone = input.closest(".drop");
  input.addEventListener("change", () => {
    if (input.files.length) receive(input.files[0]);
    input.value = ""; // Or choosing the same file again would do nothing.
  });
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", ({ dataTransfer: { files } }) => {
    zone.classList.remove("over");
    if (files.length === 1) return receive(files[0]);
    const notes = zone.closest("[role=tabpanel]").querySelector(".notes");
    showNotes(notes, ["Drop one file at a time."], "error");
  });
}

/** Points `link` at `content`, or hides it if there is none. */
export function offerDownload(link, content, name) {
  URL.revokeObjectURL(link.href);
  link.hidden = !content;
  if (!content) return;
  // Opened in a tab, a translated HTML file would otherwise count as one of this site's pages.
  link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  link.download = name;
  link.textContent = `Download ${name}`;
}

export function splitName(name) {
  const dot = name.lastIndexOf(".");
  return dot < 0 ? [name, ""] : [name.slice(0, dot), name.slice(dot)];
}

export const secondsSince = (start) => `${((performance.now() - start) / 1000).toFixed(2)} s`;
