# The paper's size and WeNet's AISHELL-1 schedule: 34.5M parameters with 4,233 tokens. For a GPU.
encoder: {blocks: 12, width: 256, heads: 4, feed_forward: 2048, subsampling_channels: 256, kernel: 8}
decoder: {blocks: 3, feed_forward: 2048}
streaming: {chunk_ms: 40, left_context_ms: 2560}
data: {workers: 8, valid_utterances: 2000}
train:
  steps: 340000       # 360 epochs of 150 hours
  batch_seconds: 576  # 128 utterances of 4.5 s
  optimizer: adamw
  learning_rate: 0.001
  warmup_steps: 25000
  schedule: inverse_sqrt
  weight_decay: 0
  validations: 360
  average: 30
