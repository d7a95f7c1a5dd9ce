# A longer conversion of nvidia/parakeet-ctc-0.6b. It continues from a run of `convert`: add --set adapters.start=THAT_RUN.
base: convert
data: {valid_utterances: 60}
augment: {noise_share: 0.2, room_share: 0.05, microphone_share: 0.08}
distill: {ctc_weight: 3, hidden_weight: 6, hidden_depth: 0.625}
train: {steps: 740, batch_seconds: 20.48, learning_rate: 0.003, warmup_steps: 20, validations: 4, precision: bfloat16}
licences:
  - "Adapted from nvidia/parakeet-ctc-0.6b (NVIDIA), CC BY 4.0: changed to stream, and quantised."
  - "Trained on LibriSpeech (Panayotov et al.), CC BY 4.0, with noise from ESC-10 (Piczak), CC BY 3.0."
