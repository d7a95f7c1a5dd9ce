# AN4 (letters, numbers and dates; 0.6 hours): the tiny model, within 30 minutes on two cores.
base: tiny
distill: {tab_ms: 40}
teacher: {steps: 1500}
train: {steps: 2500}
licences: ["Trained on AN4, by Carnegie Mellon University, under a BSD-style licence."]
