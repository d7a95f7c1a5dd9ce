# The second paper's table: 12 classes, the official split, and clips of words and silence only.
base: plain
corpus: speech-commands-v2
keywords: "yes,no,up,down,left,right,on,off,stop,go"
data: {homophones: [know, write, rite, wright], echo: 1, workers: 8}
mix: {keyword: 10, other_word: 1, silence: 1, cut_word: 0, half_spoken: 0, spliced: 0, backwards: 0, speech: 0, mined: 0}
train: {steps: 34600, warmup_steps: 1440, validations: 120}  # 120 epochs of 36,900 clips, 5 of them warm-up
teacher: {steps: 5000, batch_seconds: 90}
calibration: {false_alarms_per_hour: 1}
licences: ["Trained on Speech Commands (Warden), CC BY 4.0."]
