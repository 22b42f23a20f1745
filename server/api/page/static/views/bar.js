// The bar that stays in view: a server that is down, the key's form, and a microphone that is on.

import { credentials } from "../state/api.js";
import { microphone } from "../state/microphone.js";
import { server, useKey } from "../state/server.js";
import { tabs, update, watch } from "../state/store.js";
import { byId, clockSince, keepingFocus, set, setText } from "./dom.js";

const [toggle, form, input, close] = ["key-toggle", "key-form", "key", "key-close"].map(byId);

function keyPrompt() {
  if (server.link === "locked") {
    return credentials.key
      ? "The server does not know that key. Check it, and enter it again."
      : "This server needs an API key. Ask whoever runs it for one.";
  }
  return {
    admin: "Loading and unloading models needs an admin key. Enter one, and try again.",
    asked: "The page keeps the key until you close this browser tab.",
  }[server.keyForm];
}

watch(() => {
  setText(byId("outage"), server.link === "down" ? "The server is not answering. The page keeps trying, and keeps your work." : "");

  const prompt = keyPrompt() ?? "";
  const isNew = prompt && prompt !== byId("key-prompt").textContent;
  keepingFocus(toggle, () => {
    set(form, { hidden: !prompt });
    set(close, { hidden: server.link === "locked" });
    set(byId("microphone-alert"), { hidden: microphone.phase !== "on" || microphone.tab === tabs.selected });
  });
  setText(byId("key-prompt"), prompt);
  set(toggle, { ariaExpanded: String(Boolean(prompt)) });
  // Someone who is in the middle of a sentence must not type the rest of it into the key.
  if (isNew && !document.activeElement.matches("textarea")) {
    input.focus();
    input.select();
  }
  setText(byId("microphone-time"), clockSince(microphone.startedAt));
});

input.value = credentials.key;
toggle.addEventListener("click", () => update(server, { keyForm: server.keyForm ? null : "asked" }));
close.addEventListener("click", () => update(server, { keyForm: null }));
form.addEventListener("keydown", ({ key }) => key === "Escape" && close.click());
form.addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(input.value.trim());
});
byId("microphone-stop").addEventListener("click", () => microphone.stop());
