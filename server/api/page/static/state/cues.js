// Transcripts that the server does not keep, in each format. A cue is { start, end, text }.

// Scripts that put no spaces between words.
const SPACELESS = /[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmr}\p{sc=Mymr}]/u;

export const extensionOf = (format) => (format === "text" ? "txt" : format);

/** Of the server's own writing. */
export function readSrt(content) {
  const seconds = (time) =>
    time.replace(",", ".").split(":").reduce((sum, part) => 60 * sum + Number(part), 0);
  return [...content.matchAll(/^(\S+) --> (\S+)\n((?:.+\n)*)/gm)].map(([, start, end, text]) => ({
    start: seconds(start),
    end: seconds(end),
    text: text.trim(),
  }));
}

const joinWords = (pieces) =>
  pieces
    .map((piece) => piece.trim())
    .filter(Boolean)
    .map((piece, index) => (index && !SPACELESS.test(piece[0]) ? ` ${piece}` : piece))
    .join("");

// Up to 42 characters, ending at a space if there is one.
const LINE = /\S.{0,41}(?=\s|$)|\S{1,42}/gu;

/** Cuts a long cue into cues of two lines, which share its time by their lengths. */
export function cuesOf({ start, end, text }) {
  const lines = text.match(LINE);
  const timeAt = (line) => start + ((end - start) * lines.slice(0, line).join("").length) / lines.join("").length;
  return lines.flatMap((_, line) =>
    line % 2 ? [] : { start: timeAt(line), end: timeAt(line + 2), text: lines.slice(line, line + 2).join("\n") },
  );
}

function clock(seconds, decimalMark) {
  const milliseconds = Math.round(1000 * seconds);
  const hours = String(Math.floor(milliseconds / 3_600_000)).padStart(2, "0");
  return hours + new Date(milliseconds).toISOString().slice(13, 23).replace(".", decimalMark);
}

const times = ({ start, end }, mark) => `${clock(start, mark)} --> ${clock(end, mark)}`;

const escaped = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export function writeCues(cues, format) {
  if (format === "text") return `${joinWords(cues.flatMap(({ text }) => text.split("\n")))}\n`;
  if (format === "vtt") {
    return `WEBVTT\n\n${cues.map((cue) => `${times(cue, ".")}\n${escaped(cue.text)}\n\n`).join("")}`;
  }
  return cues
    .map((cue, index) => `${index + 1}\n${times(cue, ",")}\n${cue.text.replaceAll("-->", "→")}\n\n`)
    .join("");
}
