// Runs on the browser's audio thread, and hands the page 40 ms of 16-bit samples at a time.
registerProcessor("capture", class extends AudioWorkletProcessor {
  block = new Int16Array(Math.round(sampleRate * 0.04));
  filled = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.block[this.filled++] = Math.max(-1, Math.min(1, sample)) * 32767;
      if (this.filled === this.block.length) {
        this.port.postMessage(this.block);
        this.filled = 0;
      }
    }
    return true;
  }
});
