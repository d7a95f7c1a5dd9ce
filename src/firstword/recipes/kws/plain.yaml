# The paper's student, augmentation and optimiser. Its 120 epochs are train.steps = 120 * clips / 128.
student: {kind: plain, width: 88, blocks: 6}
augment: {speed: 0, room_share: 0, microphone_db: 0, snr_db: [-5, 10], context_share: 0, splice_share: 0, warp_bands: 0}
distill: {share: 1}
train: {optimizer: adamw, learning_rate: 0.001, batch_seconds: 180}
teacher: {model: MIT/ast-finetuned-audioset-10-10-0.4593, learning_rate: 0.00005}
