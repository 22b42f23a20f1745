// The choice of languages and of a model, which texts and files share.

import { byId, setChoices } from "./widgets.js";

const [source, target, model, swap] = ["source", "target", "text-model", "swap"].map(byId);
const names = new Intl.DisplayNames("en", { type: "language" });
let pairsByModel = new Map();

// "change": the fields are different. "swap": the languages are about to change places.
export const events = new EventTarget();

export const fields = () => ({ source: source.value, target: target.value, model: model.value });

export function languageName(code) {
  try {
    return names.of(code);
  } catch {
    return code; // A configuration can make up codes.
  }
}

export const languageChoices = (codes) =>
  [...new Set(codes)]
    .map((code) => [code, languageName(code)])
    .sort(([, one], [, other]) => one.localeCompare(other));

/** `served` maps each source to its targets, through any model or two. */
export function setLanguages(served, models) {
  pairsByModel = new Map([["", served], ...models.map(({ id, languages }) => [id, languages])]);
  setChoices(model, [["", "Automatic"], ...models.map(({ id }) => [id, id])]);
  update();
}

function update() {
  const pairs = pairsByModel.get(model.value);
  const sources = languageChoices(Object.keys(pairs));
  setChoices(source, sources.length > 1 ? [["auto", "Detect"], ...sources] : sources);
  setChoices(target, languageChoices(pairs[source.value] ?? Object.values(pairs).flat()));
  swap.disabled = !pairs[target.value]?.includes(source.value);
  events.dispatchEvent(new Event("change"));
}

for (const select of [source, target, model]) select.addEventListener("change", update);

swap.addEventListener("click", () => {
  const [from, to] = [source.value, target.value];
  events.dispatchEvent(new Event("swap"));
  source.value = to;
  setChoices(target, [[from, from]]);
  update();
});
