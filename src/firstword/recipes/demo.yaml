# `firstword demo`: the tiny model on 17 minutes of synthetic speech, with only as much augmentation as that needs.
base: tiny
encoder: {dropout: 0}
augment: {speeds: [1.0], time_mask_ms: 100, substitutions: 0, quiet_share: 0, telephone_share: 0}
distill: {weight: 1}
teacher: {steps: 700}
train: {steps: 1400, batch_seconds: 24, learning_rate: 0.012, warmup_steps: 100, weight_decay: 0.01}
licences: ["Trained on synthetic speech from the public-domain Piper voices ljspeech, john and cori."]
