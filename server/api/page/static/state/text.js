// The Text tab: a translation that follows what is typed.

import { postJson } from "./api.js";
import { canSwap, pick, textSettings } from "./languages.js";
import { modelsOf, retryWhenOver, server } from "./server.js";
import { pause, session, tabs, update, watch } from "./store.js";

const TYPING_PAUSE_MS = 300;

export const text = {
  input: "",
  isHtml: false,
  ...session.read("text"),
  // "empty", "waiting" for the server, "working", "done" or "failed".
  phase: "empty",
  // The last translation. Only in the phase "done" is it that of `input`.
  result: null,
  error: null,
};

let asked;
let attempt;

export function edit(changes) {
  update(text, changes);
  session.remove("text"); // If the new text is too long to store, the old must not come back.
  session.write("text", { input: text.input, isHtml: text.isHtml });
}

/** The language that the input is in, as picked or as detected. */
function knownSource() {
  const { source } = textSettings();
  return source === "auto" && text.phase === "done" ? text.result.source : source;
}

export const isSwappable = () => canSwap(knownSource());

export function swap() {
  pick({ source: textSettings().target, target: knownSource() });
  if (text.phase === "done" && tabs.selected === "text") edit({ input: text.result.text });
}

const fields = () => ({
  text: text.input,
  format: text.isHtml ? "html" : "text",
  ...textSettings(),
});

export async function translate() {
  attempt?.abort();
  const { signal } = (attempt = new AbortController());
  if (!text.input.trim()) return update(text, { phase: "empty", result: null, error: null });
  if (!modelsOf("translation").length) {
    return update(text, { phase: server.choices ? "empty" : "waiting", result: null, error: null });
  }
  update(text, { phase: "working", error: null });
  try {
    await pause(TYPING_PAUSE_MS, signal);
    const start = performance.now();
    const [result] = (await postJson("v1/translate", fields(), signal)).translations;
    const seconds = (performance.now() - start) / 1000;
    update(text, { phase: "done", result: { ...result, seconds } });
  } catch (error) {
    if (signal.aborted) return;
    update(text, { phase: "failed", result: null, error });
    retryWhenOver(error, signal, translate);
  }
}

watch(() => {
  // The File tab shares the menus, and must not spend requests on a text that nobody sees.
  if (tabs.selected !== "text") return;
  const wanted = [...Object.values(fields()), Boolean(server.choices)];
  if (asked?.every((value, index) => value === wanted[index])) return;
  asked = wanted;
  translate();
});
