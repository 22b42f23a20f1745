// Turns a recording or an upload into subtitles.

import { languageChoices } from "./languages.js";
import { uploadPanel } from "./uploads.js";
import { byId, setChoices, showNotes, splitName } from "./widgets.js";

const settings = ["spoken", "audio-target", "audio-format", "speech-model"].map(byId);
const [spoken, target, format, model] = settings;
const [record, transcript, notes] = ["record", "transcript", "audio-notes"].map(byId);
let recorder;

const panel = uploadPanel({
  id: "audio",
  path: "v1/audio/transcriptions",
  verb: "Transcribing",
  plan(file) {
    const stem = [splitName(file.name)[0], target.value].filter(Boolean).join("_");
    return {
      name: `${stem}.${format.value === "text" ? "txt" : format.value}`,
      fields: {
        model: model.value,
        language: spoken.value.trim(),
        target: target.value,
        response_format: format.value,
      },
    };
  },
  preview(text) {
    transcript.textContent = text;
    transcript.hidden = !text;
  },
});

for (const setting of settings) setting.addEventListener("change", panel.repeat);

export function setSpeechModels(models, targets) {
  setChoices(model, models.map(({ id }) => [id, id]));
  setChoices(target, [["", "No translation"], ...languageChoices(targets)]);
  byId("audio").disabled = record.disabled = !models.length;
  if (!models.length) showNotes(notes, ["This server has no speech model."]);
}

function showRecording(isOn) {
  record.textContent = isOn ? "Stop recording" : "Record";
  record.classList.toggle("recording", isOn);
}

async function startRecording() {
  if (!navigator.mediaDevices) throw new Error("browsers allow it only on HTTPS or localhost");
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true });
  const release = () => microphone.getTracks().forEach((track) => track.stop());
  if (recorder?.state === "recording") return release(); // The button was pressed twice.
  recorder = new MediaRecorder(microphone);
  // Without a time slice, all the sound comes in one piece, header included.
  recorder.addEventListener("dataavailable", ({ data }) => {
    release();
    showRecording(false);
    panel.receive(new File([data], "recording"));
  });
  recorder.start();
  showRecording(true);
}

record.addEventListener("click", () => {
  if (recorder?.state === "recording") return recorder.stop();
  startRecording().catch((error) => showNotes(notes, [`Cannot record: ${error.message}.`], "error"));
});
