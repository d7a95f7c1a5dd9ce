# For a student that starts from a WeNet model (--init), which brings its own sizes: gentle steps, to keep what it knows.
train: {steps: 20000, batch_seconds: 240, optimizer: adamw, learning_rate: 0.0002, warmup_steps: 500, weight_decay: 0}
