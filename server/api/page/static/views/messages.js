// Errors in the page's own words. The server's are for programmers, and name fields and settings.

import { credentials } from "../state/api.js";
import { languageName } from "../state/languages.js";
import { server } from "../state/server.js";

const OPERATOR = "whoever runs the server";

const BY_CODE = {
  unreachable: "The connection to the server was lost.",
  missing_api_key: "Enter your API key at the top of the page.",
  invalid_api_key: "Enter a valid API key at the top of the page.",
  forbidden: "The server allows this only when the page is opened by the server's IP address.",
  rate_limit_exceeded: "Your key has used up its requests for now. Wait a moment.",
  overloaded: "The server was too busy. Try again in a moment.",
  model_unavailable: "The model is not available. Its card below says why; try again, or pick another.",
  deadline_exceeded: "This took longer than the server allows. Try again, or send it in parts.",
  insufficient_storage: `The server's disk is full. Delete results that you have saved, or tell ${OPERATOR}.`,
  not_found: "The server no longer has this result.",
  too_large: "This is more than the server takes at once. Send it in parts.",
  file_changed: "The file has been changed or moved since you chose it, or is a folder. Choose it again.",
  microphone_insecure: "Browsers offer the microphone only over HTTPS. Open this page by an https:// address.",
  microphone_refused: "The microphone is blocked. Allow it in this site's settings, beside the address bar.",
  microphone_missing: "No microphone was found. Connect one, and try again.",
  microphone_busy: "The microphone did not start. Close other programs that use it, and try again.",
  microphone_lost: "The microphone was disconnected. What it heard until then is kept.",
  slow_connection: "The server fell a minute behind the microphone. Start again, on a faster connection if you can.",
  over: "You can start them again.",
  server_stopped: "The server was shutting down.",
};

const BY_PARAM = {
  model: "That model is no longer on offer. Pick another.",
  source: "No model translates from the language of this text. If it was detected wrongly, pick it under From.",
  target: "No model translates between these languages. Pick others.",
  language: "This speech model does not know that language. Pick Detect, or another model.",
};

/** Without its advice to programmers, which comes after the cause. */
const withoutFields = (message) =>
  message
    .split(/(?<=\.) (?=[A-Z])|(?<=;) /)
    .filter((clause, index) => !index || !/\w_\w|the format is/.test(clause))
    .join(" ")
    .replace(/;$/, ".");

/** A warning may quote a user's text, so only the pointer to a route is cut. */
export const plainWarning = (warning) => warning.replace(/; GET \/v1\/[^;]*$/, ".");

/** Whether the same file would fail again, whatever the settings. */
export const blamesFile = (error) => error?.param === "file" || ["file_changed", "upload_too_large"].includes(error?.code);

/** `settings` are the source and target of the work that failed. */
export function explain(error, settings = {}) {
  if (!error) return "";
  const { code, param, message } = error;
  if (code === "upload_too_large") {
    const megabytes = (server.choices.max_upload_size / 1e6).toLocaleString("en", { maximumSignificantDigits: 3 });
    return `The server takes files of up to ${megabytes} MB. Send this one in parts.`;
  }
  if (code === "upgrade_required") {
    // Without keys, the server takes a WebSocket only from a page that was opened by its address.
    const needsKeys = !credentials.key && !/^(localhost|[\d.]+|\[.*])$/.test(location.hostname);
    return `Live captions need a WebSocket. Ask ${OPERATOR} to let one through its proxy${needsKeys ? ", and to give you an API key" : ""}.`;
  }
  // Only the server knows what is wrong with a file, and in which line.
  if (param === "file" && !message.includes("server.")) {
    return `${withoutFields(message)} ${code === "too_large" ? "Send it in parts." : "Mend the file, or choose another."}`;
  }
  if (param === "target" && settings?.target) {
    const from = ["", "auto"].includes(settings.source) ? "the detected language" : languageName(settings.source);
    return `No model translates ${from} to ${languageName(settings.target)}. Pick other languages.`;
  }
  return BY_PARAM[param] ?? BY_CODE[code] ?? `Something went wrong. Try again, or tell ${OPERATOR}.`;
}

/** Why work has not begun, while the server is not up. */
export const waitingFor = () =>
  server.link === "locked" ? "Waiting for your API key" : "Waiting for the server";

export const routeOf = (...codes) =>
  [...new Set(codes)]
    .filter((code) => code && code !== "auto")
    .map(languageName)
    .join(" → ");
