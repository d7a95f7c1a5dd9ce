# The first paper's main table. Its augmentation alone, so that the figures compare; a model for long streams also
# needs augment.join_share and augment.silence_ms.
base: u2pp
corpus: aishell1
augment: {silence_ms: 0, join_share: 0, gain_db: 0, hiss_share: 0, quiet_share: 0, telephone_share: 0}
licences: ["Trained on AISHELL-1 (Beijing Shell Shell), Apache-2.0."]
