base: tiny
encoder: {blocks: 1, width: 8, heads: 2, feed_forward: 8, subsampling_channels: 2, kernel: 3}
decoder: {blocks: 0}
streaming: {left_context_ms: 160}
teacher: {steps: 4}
train: {steps: 4, batch_seconds: 2, validations: 2, precision: float32}
