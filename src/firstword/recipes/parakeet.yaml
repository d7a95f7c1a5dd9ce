# A first student of nvidia/parakeet-ctc-0.6b. Its 1,024 word pieces take much longer to learn than letters, and it
# fires before a piece is over, so the student must wait to hear it.
base: wav2vec2
encoder: {blocks: 5, dropout: 0.05}
augment: {time_masks: 3, frequency_masks: 2}
loss: {letter_weight: 0.5}
distill: {min_delay_ms: 120, tab_ms: 280, weight: 0.5}
train: {steps: 8000, batch_seconds: 50, validations: 16}
