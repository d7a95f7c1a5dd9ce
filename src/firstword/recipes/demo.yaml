# `firstword demo`: the tiny model on 20 minutes of synthetic speech.
base: tiny
teacher: {steps: 500}
train: {steps: 800, warmup_steps: 100, validations: 8}
licences: ["Trained on synthetic speech from the public-domain Piper voices ljspeech, john and cori."]
