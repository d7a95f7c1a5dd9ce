# 960 hours of English, which the paper does not use, at the settings of WeNet's U2++ recipe for them.
base: aishell1
corpus: librispeech
tokens: {kind: sentencepiece, size: 5000}
encoder: {kernel: 15}
train:
  steps: 176000        # 120 epochs
  batch_seconds: 2360  # 192 utterances of 12.3 s
  validations: 120
licences: ["Trained on LibriSpeech (Panayotov et al.), CC BY 4.0."]
