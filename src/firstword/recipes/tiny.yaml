# 0.7M parameters: a small vocabulary, minutes of audio, minutes of a laptop's CPU.
encoder: {blocks: 4, width: 96, heads: 4, feed_forward: 256, subsampling_channels: 16, kernel: 15}
decoder: {blocks: 1, feed_forward: 192}
augment: {time_mask_ms: 200, substitutions: 1, substitution_ms: 150}
loss: {ctc_weight: 0.5}
train: {steps: 3000, batch_seconds: 40, learning_rate: 0.01, warmup_steps: 200, validations: 10, average: 3}
