// A panel that sends a file and offers the answer as a download.

import * as server from "./server.js";
import {
  byId, latestOnly, offerDownload, onFile, secondsSince, showError, showNotes,
} from "./widgets.js";

/**
 * `id` is the file input's, and begins those of the panel's other parts. `plan(file)` gives the
 * route's `fields` and the download's `name`. `preview` is given the result's text, if it is wanted.
 */
export function uploadPanel({ id, path, verb, plan, preview }) {
  const [status, link, notes] = ["status", "download", "notes"].map((part) => byId(`${id}-${part}`));
  let file;
  let sent;

  async function request(signal) {
    if (!file) return;
    const start = performance.now();
    const { fields, name } = plan(file);
    sent = JSON.stringify(fields);
    status.textContent = `${verb} ${file.name}…`;
    offerDownload(link);
    showNotes(notes, []);
    preview?.("");
    const { content, warnings } = await server.postFile(path, { file, ...fields }, signal);
    preview?.((await content.text()).trim() || "No speech was heard.");
    status.textContent = `${file.name}: done in ${secondsSince(start)}`;
    offerDownload(link, content, name);
    showNotes(notes, warnings);
  }

  const send = latestOnly(request, (error) => {
    sent = null;
    status.textContent = `${file.name}: failed`;
    showError(notes, error);
  });

  function receive(chosen) {
    file = chosen;
    send();
  }

  // Sends the file again if its settings have changed, but not from behind another tab.
  function repeat() {
    if (file && !byId(`${id}-panel`).hidden && sent !== JSON.stringify(plan(file).fields)) send();
  }

  onFile(byId(id), receive);
  server.events.addEventListener("key", repeat);
  return { receive, repeat };
}
