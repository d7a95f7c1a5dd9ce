# The built-in `commands`. Short words are easily cut into each other, and turn up inside ordinary speech, so it has
# fewer near misses and less speech around its keywords than a wake word.
data: {homophones: [know, write, rite, wright, yeah], mining_rounds: 16}
mix: {keyword: 0.46, other_word: 0.15, cut_word: 0.1, half_spoken: 0.03, spliced: 0.08, backwards: 0.02, speech: 0.06, mined: 0.06, silence: 0.04}
augment: {speed: 0.12, room_share: 0.25, microphone_db: 8, snr_db: [6, 30], context_share: 0.03, splice_share: 0.05, warp_bands: 1.5, frequency_masks: 1}
train: {steps: 37000, learning_rate: 0.005, validations: 20, average: 2}
teacher: {steps: 1000}
calibration: {false_alarms_per_hour: 1}
licences:
  - "Trained on Speech Commands (Warden) and LibriSpeech (Panayotov et al.), both CC BY 4.0, and ESC-10 (Piczak), CC BY 3.0."
  - "Also on AN4 (Carnegie Mellon University, BSD-style), and on the public-domain Piper voices ljspeech, john and cori."
