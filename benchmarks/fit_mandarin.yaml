# A check of the pipeline, not a model: memorise a small Mandarin sample, so nothing is augmented.
base: tiny
encoder: {dropout: 0}
decoder: {blocks: 0}
data: {valid_utterances: 40}
augment: {speeds: [1.0], time_masks: 0, frequency_masks: 0, substitutions: 0, join_share: 0, gain_db: 0, hiss_share: 0}
augment.quiet_share: 0
augment.telephone_share: 0
teacher: {steps: 2200}
train: {steps: 4200, batch_seconds: 30, learning_rate: 0.004, weight_decay: 0, warmup_steps: 100, validations: 10}
