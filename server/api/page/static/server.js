// Requests to the server, and the API key that they carry.

const KEY_ITEM = "ct2serve.key";

// "key": the key was changed. "refused": the server wants another. "answered": work has ended.
export const events = new EventTarget();

export const apiKey = () => sessionStorage.getItem(KEY_ITEM) ?? "";

export function setApiKey(key) {
  sessionStorage.setItem(KEY_ITEM, key);
  events.dispatchEvent(new Event("key"));
}

async function call(path, request) {
  const headers = new Headers(request.headers);
  if (apiKey()) {
    // A header holds bytes, one to a character.
    const bytes = String.fromCharCode(...new TextEncoder().encode(apiKey()));
    headers.set("Authorization", `Bearer ${bytes}`);
  }
  const reply = await fetch(path, { ...request, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (reply.ok) return reply;
  if (reply.status === 401 || reply.status === 403) events.dispatchEvent(new Event("refused"));
  // A proxy's own error page is not JSON.
  const { error } = await reply.json().catch(() => ({}));
  const message = error?.message ?? error ?? `The server answered ${reply.status}.`;
  throw Object.assign(new Error(message), { status: reply.status });
}

export const get = async (path) => (await call(path, {})).json();

function post(path, request) {
  const answered = () => events.dispatchEvent(new Event("answered"));
  return call(path, { method: "POST", ...request }).finally(answered);
}

const given = (fields) => Object.entries(fields).filter(([, value]) => value);

export async function postJson(path, fields, signal) {
  const body = JSON.stringify(Object.fromEntries(given(fields)));
  const headers = { "Content-Type": "application/json" };
  return (await post(path, { body, headers, signal })).json();
}

export async function postFile(path, fields, signal) {
  const body = new FormData();
  for (const [name, value] of given(fields)) body.set(name, value);
  const reply = await post(path, { body, signal });
  const warnings = reply.headers.get("X-Ct2serve-Warning")?.split(", ") ?? [];
  return { content: await reply.blob(), warnings: warnings.map(decodeURIComponent) };
}
