# The built-in `computer`: the defaults, with the terms of its data.
licences:
  - "Trained on Picovoice's wake-word-benchmark (Apache-2.0)."
  - "Also on Speech Commands (Warden) and LibriSpeech (Panayotov et al.), both CC BY 4.0, and ESC-10 (Piczak), CC BY 3.0."
