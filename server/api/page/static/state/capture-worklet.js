// Runs on the browser's audio thread, and posts 16-bit samples ten times a second.

class Capture extends AudioWorkletProcessor {
  #samples = [];
  #isOn = true;

  constructor() {
    super();
    this.port.onmessage = () => {
      this.#isOn = false;
      this.#post();
      this.port.postMessage(null);
    };
  }

  #post() {
    const whole = (sample) => Math.round(32767 * Math.max(-1, Math.min(1, sample)));
    this.port.postMessage(Int16Array.from(this.#samples.splice(0), whole));
  }

  process([[channel = []]]) {
    if (this.#isOn && this.#samples.push(...channel) >= sampleRate / 10) this.#post();
    return this.#isOn;
  }
}

registerProcessor("capture", Capture);
