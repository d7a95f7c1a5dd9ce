# A long conversion of nvidia/parakeet-tdt-0.6b-v3, on LibriSpeech and Common Voice in 19 languages.
base: convert
data:
  repeats: {en-train: 2, languages-train: 6, de: 12, es: 12, fr: 12}
train: {steps: 2000, batch_seconds: 20.48, learning_rate: 0.003, warmup_steps: 20, validations: 8}
licences:
  - "Adapted from nvidia/parakeet-tdt-0.6b-v3 (NVIDIA), CC BY 4.0: changed to stream, and quantised."
  - "Trained on LibriSpeech (Panayotov et al.), CC BY 4.0, and Common Voice (Mozilla and its contributors), CC0."
  - "With noise from ESC-10 (Piczak), CC BY 3.0, and rooms from Conner's IR Library, MIT."
