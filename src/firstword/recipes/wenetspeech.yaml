# The first paper's second table: subset L, 10,000 hours. We could not find its settings for this corpus, so the model
# and the warm-up are those of WeNet's U2++ recipe, and the length of the run is ours.
base: aishell1
corpus: wenetspeech
encoder: {width: 512, heads: 8, subsampling_channels: 512, kernel: 15}
augment: {frequency_mask_bins: 30}
distill: {cache: false}  # three speeds of it would take 90 GB
train:
  steps: 250000  # 20 epochs
  batch_seconds: 2880
  warmup_steps: 50000
  validations: 100
  average: 10
licences: ["Trained on WenetSpeech (Zhang et al.), which is for non-commercial use."]
