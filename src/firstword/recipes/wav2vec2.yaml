# A first student of facebook/wav2vec2-base-960h: a few hours of audio and a quarter of an hour of training, too
# short to need regularising. One speed, so that the teacher hears the corpus once.
base: tiny
encoder: {width: 128, feed_forward: 384, dropout: 0}
decoder: {blocks: 0}
data: {valid_utterances: 60}
augment: {speeds: [1.0], time_masks: 1, frequency_masks: 1, substitutions: 0, quiet_share: 0, telephone_share: 0}
distill: {min_delay_ms: 80, tab_ms: 160, weight: 1}
train: {steps: 2400, batch_seconds: 60, learning_rate: 0.006}
