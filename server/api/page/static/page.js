// The tabs, the key's form, and keeping up with the server's models.

import { setSpeechModels } from "./audio.js";
import { setFileTypes } from "./file.js";
import { setLanguages } from "./languages.js";
import { showModels } from "./models.js";
import * as server from "./server.js";
import "./text.js";
import { byId, showError, showNotes } from "./widgets.js";

// Each look at the models counts against the key's rate limit.
const SOON_MS = 1000;
const IDLE_MS = 5000;
const REFUSED_MS = 60_000;

const tabs = [...document.querySelectorAll("[role=tab]")];

function selectTab(chosen) {
  for (const tab of tabs) {
    tab.ariaSelected = String(tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
    byId(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
  byId("languages").hidden = chosen.id === "audio-tab";
  chosen.focus();
}

tabs.forEach((tab, index) => {
  const moves = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1 };
  tab.addEventListener("click", () => selectTab(tab));
  tab.addEventListener("keydown", (event) => {
    if (!(event.key in moves)) return;
    event.preventDefault();
    selectTab(tabs.at(moves[event.key] % tabs.length));
  });
});

// A browser leaves the page to show a dropped file.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
}

const [keyToggle, keyForm, keyInput] = ["key-toggle", "key-form", "key"].map(byId);

function showKeyForm(isShown) {
  keyForm.hidden = !isShown;
  keyToggle.ariaExpanded = String(isShown);
}

keyInput.value = server.apiKey();
keyToggle.addEventListener("click", () => showKeyForm(keyForm.hidden));
server.events.addEventListener("refused", () => showKeyForm(true));
keyForm.addEventListener("submit", (event) => {
  event.preventDefault();
  showKeyForm(false);
  keyToggle.focus();
  showNotes(byId("model-notes"), []);
  server.setApiKey(keyInput.value.trim());
});

let timer;
let offered;
let hasFailed = false;

function refreshIn(delay) {
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

async function refresh() {
  if (document.hidden) return;
  try {
    const { data: models } = await server.get("v1/models");
    showModels(models);
    await offer(models);
    if (hasFailed) showNotes(byId("model-notes"), []);
    hasFailed = false;
    const isBusy = (model) => model.state === "loading" || model.statistics.requests_in_progress;
    refreshIn(models.some(isBusy) ? SOON_MS : IDLE_MS);
  } catch (error) {
    hasFailed = true;
    showError(byId("model-notes"), error);
    refreshIn([401, 403, 429].includes(error.status) ? REFUSED_MS : IDLE_MS);
  }
}

/** Fills the menus, when a reload or a first download has changed what can be chosen. */
async function offer(models) {
  const current = JSON.stringify(models.map(({ id, kind, languages }) => [id, kind, languages]));
  if (current === offered) return;
  const [listed, settings] = await Promise.all(["languages", "frontend/settings"].map(server.get));
  // The list has some languages again under other spellings, after the usual one.
  const usual = listed.filter((one) => one === listed.find(({ name }) => name === one.name));
  const codes = new Set(usual.map(({ code }) => code));
  const pairs = usual
    .filter(({ targets }) => targets.length)
    .map(({ code, targets }) => [code, targets.filter((target) => codes.has(target))]);
  const ofKind = (wanted) => models.filter(({ kind }) => kind === wanted);
  setLanguages(Object.fromEntries(pairs), ofKind("translation"));
  setSpeechModels(ofKind("speech"), pairs.flatMap(([, targets]) => targets));
  setFileTypes(settings.supportedFilesFormat);
  offered = current;
}

server.events.addEventListener("key", refresh);
server.events.addEventListener("answered", () => refreshIn(SOON_MS));
document.addEventListener("visibilitychange", refresh);
refresh();
