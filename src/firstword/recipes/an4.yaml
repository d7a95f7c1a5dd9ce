# AN4 (letters, numbers and dates; 0.6 hours): the tiny model, within 30 minutes on two cores.
base: tiny
tokens: {kind: sentencepiece, size: 128}
augment: {quiet_share: 0, telephone_share: 0}
loss: {letter_weight: 0.3}
distill: {tab_ms: 160}
decoding: {ctc_weight: 2}  # a decoder trained on so little is weaker than the CTC head
teacher: {steps: 1500}
train: {steps: 2500}
licences: ["Trained on AN4, by Carnegie Mellon University, under a BSD-style licence."]
