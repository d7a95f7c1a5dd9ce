# The built-in `parakeet`: nvidia/parakeet-tdt-0.6b-v3, on LibriSpeech and Common Voice in 19 languages.
# It continues from a run of `convert`: add --set adapters.start=THAT_RUN.
base: convert
data:
  repeats: {en-train: 2, languages-train: 6, de: 12, es: 12, fr: 18}
distill: {tab_ms: 400}
train: {steps: 640, batch_seconds: 20.48, learning_rate: 0.002, warmup_steps: 20, validations: 4}
licences:
  - "Adapted from nvidia/parakeet-tdt-0.6b-v3 (NVIDIA), CC BY 4.0: changed to stream, and quantised."
  - "Trained on LibriSpeech (Panayotov et al.), CC BY 4.0, and Common Voice (Mozilla and its contributors), CC0."
  - "With noise from ESC-10 (Piczak), CC BY 3.0, and rooms from Conner's IR Library, MIT."
