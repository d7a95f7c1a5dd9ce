base: tiny
teacher: {steps: 1500}
train: {steps: 2500, learning_rate: 0.008}
