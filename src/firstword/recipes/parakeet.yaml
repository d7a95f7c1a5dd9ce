# As wav2vec2, for nvidia/parakeet-ctc-0.6b. It fires early in a word piece, so the student must wait to hear it.
base: wav2vec2
distill: {min_delay_ms: 200, tab_ms: 240}
train: {steps: 4000}
