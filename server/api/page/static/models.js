// A card for each model. Cards are updated in place, so that the keyboard's focus stays.

import { languageName } from "./languages.js";
import * as server from "./server.js";
import { byId, showError, showNotes } from "./widgets.js";

const ACTIONS = { ready: "Unload", draining: "Unload" };
const [list, notes] = ["models", "model-notes"].map(byId);
const cards = new Map();

export function showModels(models) {
  for (const [id, card] of cards) {
    if (models.some((model) => model.id === id)) continue;
    card.remove();
    cards.delete(id);
  }
  for (const model of models) fill(cards.get(model.id) ?? addCard(model.id), model);
}

function addCard(id) {
  const card = byId("model-card").content.firstElementChild.cloneNode(true);
  const button = card.querySelector("button");
  button.addEventListener("click", async () => {
    if (button.ariaDisabled === "true") return;
    button.ariaDisabled = "true"; // `disabled` would lose the focus.
    showNotes(notes, []);
    const path = `v1/models/${encodeURIComponent(id)}/${button.textContent.toLowerCase()}`;
    await server.postJson(path, {}).then(
      (model) => fill(card, model),
      (error) => showError(notes, error),
    );
    button.ariaDisabled = "false";
  });
  cards.set(id, card);
  return list.appendChild(card);
}

function fill(card, model) {
  const { requests_in_progress, queue_depth, jobs, batches, jobs_per_second } = model.statistics;
  const action = ACTIONS[model.state] ?? "Load";
  const texts = {
    h3: model.id,
    ".state": model.state,
    ".about": [model.kind, model.device, languagesOf(model)].filter(Boolean).join(" · "),
    ".requests": requests_in_progress,
    ".queue": queue_depth,
    ".rate-unit": model.kind === "speech" ? "Windows/s" : "Sentences/s",
    ".rate": jobs_per_second.toFixed(1),
    ".batch": batches ? (jobs / batches).toFixed(1) : "–",
    ".failure": model.error ?? "",
    button: action,
  };
  for (const [part, text] of Object.entries(texts)) card.querySelector(part).textContent = text;
  card.querySelector("button").ariaLabel = `${action} ${model.id}`;
  card.dataset.state = model.state;
}

function languagesOf({ languages }) {
  const brief = (codes) =>
    codes.length > 3 ? `${codes.length} languages` : codes.map(languageName).join(", ");
  const targets = [...new Set(Object.values(languages).flat())];
  return [Object.keys(languages), targets].map(brief).filter(Boolean).join(" → ");
}
