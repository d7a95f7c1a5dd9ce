# `firstword demo`: two words in three synthetic voices, with a teacher that needs no download.
data: {mining_rounds: 2}
augment: {speed: 0.05, room_share: 0.1, microphone_db: 4, snr_db: [10, 30], warp_bands: 0.5, frequency_masks: 0}
train: {steps: 600, batch_seconds: 36, warmup_steps: 30, validations: 4, average: 1}
teacher: {model: null, steps: 200, batch_seconds: 24, learning_rate: 0.002}
licences: ["Trained on synthetic speech from the public-domain Piper voices ljspeech, john and cori."]
