// One document or recording, from its upload to its result. It runs as a job, which outlives the
// page, or as one long request where the server has no jobs.

import { call, credentials, failure, poll, postForm } from "./api.js";
import { extensionOf, readSrt, writeCues } from "./cues.js";
import { speechSettings, textSettings, transcriptFormat } from "./languages.js";
import { choicesKnown, refresh, retryWhenOver, server, whenRecovered } from "./server.js";
import { lasting, pause, redraw, update } from "./store.js";

const POLL_MS = { running: 500, queued: 1000, stalled: 3000 };
const MOST_CHARACTERS_SHOWN = 100_000;

export const KINDS = {
  translation: { settings: textSettings, directPath: "v1/translate/file" },
  transcription: { settings: speechSettings, directPath: "v1/audio/transcriptions" },
};

// Files are sent one at a time, or they would take all the connections that a browser allows.
const lastInLine = { translation: null, transcription: null };
// A server that has restarted gives new choices, and is asked again.
let hasNoJobsWith;

export class Upload {
  // "waiting", "sending", "working" (without a job), "asking" (after a reload), a job's status,
  // or "gone" from the server.
  stage = "waiting";
  // The source, target and model that it was sent with. The menus may have changed since.
  settings = null;
  // A reload keeps the job, and loses the file.
  file = null;
  id = null;
  format = transcriptFormat();
  isOpen = true;
  #attempt;
  #action;

  constructor(fields) {
    this.#reset();
    Object.assign(this, fields);
  }

  get hasEnded() {
    return ["done", "failed", "cancelled", "gone"].includes(this.stage);
  }

  /** Whether leaving the page would lose something that exists nowhere else. */
  get isAtRisk() {
    if (this.isSaved || this.isRemoved) return false;
    if (["failed", "cancelled", "gone"].includes(this.stage)) return Boolean(this.isRecording);
    return !this.id;
  }

  get secondsLeft() {
    const { time, progress } = this.firstSeen ?? {};
    const gained = this.progress - progress;
    if (!(gained > 0) || this.movedAt - time < 3000) return null;
    const atLastMove = ((this.movedAt - time) * (1 - this.progress)) / gained;
    return Math.max(1, (atLastMove - (Date.now() - this.movedAt)) / 1000);
  }

  get resultName() {
    const [, stem, suffix = ""] = this.name.replace(/\.pot$/i, ".po").match(/^(.+?)(\.[^.]*)?$/s);
    const { target } = this.settings;
    if (this.kind === "translation") return `${stem}_${target || "translated"}${suffix}`;
    return `${stem}${target && `_${target}`}.${extensionOf(this.format)}`;
  }

  #reset() {
    update(this, {
      startedAt: Date.now(),
      progress: 0,
      firstSeen: null,
      isStalled: false,
      textSoFar: "",
      textLength: 0,
      wholeLength: 0,
      // The languages and the model that the server chose.
      route: {},
      warnings: [],
      error: null,
      // The failure of a download, a cancellation or a deletion.
      actionError: null,
      // A document's Blob, or a transcript's text by format.
      document: null,
      transcripts: {},
    });
  }

  /** Ends the attempt before it. */
  #begin() {
    this.#attempt?.abort();
    this.#action?.abort();
    return (this.#attempt = new AbortController()).signal;
  }

  /** Without `settings`, it takes those of the menus. */
  async send(settings) {
    const signal = this.#begin();
    if (this.id) call("DELETE", `v1/jobs/${this.id}`).catch(() => {}); // It expires anyway.
    this.#forget();
    this.#reset();
    update(this, { stage: "waiting", id: null });
    try {
      if (!server.choices) await choicesKnown();
      signal.throwIfAborted();
      update(this, { settings: settings ?? KINDS[this.kind].settings() });
      const sent = Promise.resolve(lastInLine[this.kind]).then(() => this.#submit(signal));
      lastInLine[this.kind] = sent.catch(() => {});
      await sent;
    } catch (error) {
      const cause = error.code === "unreachable" ? ((await this.#fileFault()) ?? error) : error;
      if (signal.aborted) return;
      update(this, { stage: "failed", error: cause });
      return retryWhenOver(cause, signal, () => this.send(this.settings));
    }
    if (this.id) this.follow();
  }

  /** A browser reports a file that it cannot read as a failure of the network. */
  #fileFault() {
    return this.file.slice(0, 1).arrayBuffer().then(
      () => null,
      () => failure("file_changed"),
    );
  }

  async #submit(signal) {
    const { file, kind } = this;
    const { source, target, model } = this.settings;
    if (file.size > server.choices.max_upload_size) throw failure("upload_too_large");
    const fields = { file, target, model, [kind === "translation" ? "source" : "language"]: source };
    const post = (path, more, stageWhenSent) => {
      signal.throwIfAborted();
      update(this, { stage: "sending", progress: 0 });
      const onSent = (progress) =>
        signal.aborted || update(this, progress < 1 ? { progress } : { stage: stageWhenSent });
      return postForm(path, { ...fields, ...more }, { signal, onSent });
    };
    if (hasNoJobsWith !== server.choices) {
      try {
        const { id } = (await post("v1/jobs", { kind }, "queued")).json;
        const { name, settings, startedAt } = this;
        lasting.write(`job.${id}`, { id, kind, name, settings, startedAt });
        return update(this, { id, stage: "queued", progress: 0 });
      } catch (error) {
        if (error.code !== "storage_unavailable") throw error;
        hasNoJobsWith = server.choices;
      }
    }
    // The other formats can be made from SRT, with no second decoding.
    const format = kind === "transcription" && { response_format: "srt" };
    await this.#adoptReply(await post(KINDS[kind].directPath, format, "working"));
  }

  async #adoptReply({ content, header }) {
    const field = (name) => header(`X-Ct2serve-${name}`);
    const route = ["source", "pivot", "model"].map((key) => [key, decodeURIComponent(field(key))]);
    if (this.kind === "translation") this.document = content;
    else {
      const cues = readSrt(await content.text());
      for (const format of ["text", "srt", "vtt"]) this.transcripts[format] = writeCues(cues, format);
    }
    update(this, {
      stage: "done",
      route: Object.fromEntries(route),
      warnings: field("Warning").split(", ").filter(Boolean).map(decodeURIComponent),
      seconds: (Date.now() - this.startedAt) / 1000,
    });
  }

  /** Polls the job until it ends, through any outage. */
  async follow() {
    const signal = this.#begin();
    if (this.stage === "queued") refresh(); // Its model may begin to load.
    while (!signal.aborted) {
      // The server refuses every request while it is locked, and logs each refusal.
      if (server.link !== "locked") await this.#look(signal);
      if (signal.aborted) return;
      if (this.hasEnded) return this.fetchTranscript();
      await pause(POLL_MS[this.isStalled ? "stalled" : this.stage] ?? 1000, signal).catch(() => {});
    }
  }

  async #look(signal) {
    const from = Math.max(this.textLength, this.wholeLength - MOST_CHARACTERS_SHOWN);
    try {
      this.#adoptJob(await poll(`v1/jobs/${this.id}?text_from=${from}`, signal), from);
    } catch (error) {
      if (signal.aborted) return;
      if (error.code !== "not_found") return update(this, { isStalled: true });
      update(this, { stage: "gone" });
      if (credentials.key) whenRecovered(signal, () => this.follow()); // Another key may find it.
      else this.#forget();
    }
  }

  #adoptJob(job, from) {
    const { status, progress, warnings, error, text } = job;
    const soFar = (from > this.textLength ? "…" : this.textSoFar) + text;
    if (progress > 0) this.firstSeen ??= { time: Date.now(), progress };
    if (progress !== this.progress) this.movedAt = Date.now();
    update(this, {
      stage: status,
      isStalled: false,
      progress,
      warnings,
      error,
      route: { source: job.source, pivot: job.pivot, model: job.model },
      seconds: job.finished_at - job.created_at,
      textSoFar: soFar.slice(-MOST_CHARACTERS_SHOWN),
      // The server counts code points.
      textLength: from + [...text].length,
      wholeLength: job.text_length,
    });
  }

  /** For what a button asks of the server. Its failure leaves the stage as it is. */
  async #act(action) {
    this.#action?.abort();
    const { signal } = (this.#action = new AbortController());
    update(this, { actionError: null });
    try {
      return await action();
    } catch (error) {
      update(this, { actionError: error });
      retryWhenOver(error, signal, () => this.#act(action));
    }
  }

  /** Only what is on show is fetched, since each result counts against a key's rate limit. */
  fetchTranscript() {
    if (this.kind === "transcription" && this.stage === "done" && this.isOpen) this.withResult();
  }

  /** Calls back with the result's content and name, once they are here. */
  withResult(use) {
    const { id, format, transcripts, resultName } = this;
    const get = async (query = "") => (await call("GET", `v1/jobs/${id}/result${query}`)).content;
    return this.#act(async () => {
      if (this.kind === "translation") return use(this.document ?? (await get()), resultName);
      transcripts[format] ??= await (await get(`?response_format=${format}`)).text();
      redraw();
      use?.(transcripts[format], resultName);
    });
  }

  /** Stops the work, and has the server delete its files. */
  cancel({ isRemoved = false } = {}) {
    return this.#act(async () => {
      if (this.id) {
        await call("DELETE", `v1/jobs/${this.id}`).catch((error) => {
          if (error.code !== "not_found") throw error;
        });
      }
      this.#begin();
      this.#forget();
      update(this, { stage: "cancelled", id: null, error: null, isRemoved });
    });
  }

  #forget() {
    lasting.remove(`job.${this.id}`);
  }
}

/** The newest first. */
export const uploads = lasting
  .namesFrom("job.")
  .map(lasting.read)
  .filter((kept) => kept?.id && kept.name && kept.settings && kept.kind in KINDS)
  .sort((one, other) => other.startedAt - one.startedAt)
  .map((kept, index) => new Upload({ ...kept, stage: "asking", isOpen: !index }));

for (const upload of uploads) upload.follow();

export const uploadsOf = (kind) => uploads.filter((one) => one.kind === kind && !one.isRemoved);

export function addUpload(kind, file, isRecording = false) {
  for (const older of uploadsOf(kind)) older.isOpen = false;
  uploads.unshift(new Upload({ kind, file, name: file.name || "file", isRecording }));
  uploads[0].send();
}
