// Translates as the user types.

import * as languages from "./languages.js";
import * as server from "./server.js";
import { byId, latestOnly, secondsSince, showError, showNotes } from "./widgets.js";

const PAUSE_MS = 300;

const [input, isHtml, output] = ["text", "is-html", "translation"].map(byId);
const [details, copy, notes] = ["text-details", "copy", "text-notes"].map(byId);

function show({ text = "", target, warnings = [] }, summary = "") {
  output.textContent = text;
  output.lang = target ?? "";
  output.ariaBusy = "false";
  details.textContent = summary;
  copy.disabled = !text;
  copy.textContent = "Copy";
  showNotes(notes, warnings);
}

async function request(signal) {
  if (!input.value.trim()) return show({});
  output.ariaBusy = "true";
  const start = performance.now();
  const format = isHtml.checked ? "html" : "text";
  const fields = { text: input.value, format, ...languages.fields() };
  const [result] = (await server.postJson("v1/translate", fields, signal)).translations;
  const way = [result.source, result.pivot, result.target].filter(Boolean);
  const summary = [way.map(languages.languageName).join(" → "), result.model, secondsSince(start)];
  show(result, summary.filter(Boolean).join(" · "));
}

const translate = latestOnly(request, (error) => {
  show({});
  showError(notes, error);
});

let pause;
input.addEventListener("input", () => {
  clearTimeout(pause);
  pause = setTimeout(translate, PAUSE_MS);
});
isHtml.addEventListener("change", translate);
server.events.addEventListener("key", translate);
languages.events.addEventListener("change", translate);
languages.events.addEventListener("swap", () => (input.value = output.textContent || input.value));

copy.addEventListener("click", () => {
  // Unlike navigator.clipboard, this also works over plain HTTP.
  getSelection().selectAllChildren(output);
  if (document.execCommand("copy")) copy.textContent = "Copied";
});
