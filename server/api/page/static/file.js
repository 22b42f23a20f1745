// Translates a document.

import * as languages from "./languages.js";
import { uploadPanel } from "./uploads.js";
import { byId, splitName } from "./widgets.js";

const panel = uploadPanel({
  id: "file",
  path: "v1/translate/file",
  verb: "Translating",
  plan(file) {
    const fields = languages.fields();
    const [stem, extension] = splitName(file.name);
    return { fields, name: `${stem}_${fields.target || "translated"}${extension}` };
  },
});

languages.events.addEventListener("change", panel.repeat);

export function setFileTypes(extensions) {
  byId("file").accept = extensions.join(",");
  byId("file-types").textContent = `${extensions.join("  ")} · Only the text changes.`;
}
