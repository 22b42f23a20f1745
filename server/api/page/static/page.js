// Starts the page. state/ has what is known and what can be done, and views/ draws it.

import { live } from "./state/live.js";
import { microphone } from "./state/microphone.js";
import { refresh } from "./state/server.js";
import { redraw } from "./state/store.js";
import { uploads } from "./state/upload.js";
import "./views/tabs.js";
import "./views/bar.js";
import "./views/text.js";
import "./views/files.js";
import "./views/uploads.js";
import "./views/live.js";
import "./views/models.js";

addEventListener("beforeunload", (event) => {
  const isAtRisk = microphone.phase === "on" || !live.isSaved || uploads.some((upload) => upload.isAtRisk);
  if (isAtRisk) event.preventDefault();
});

setInterval(redraw, 1000); // For the clocks.
refresh();
