# The second paper's table in minutes a run, on the 10-class subset that prepare_keywords.py lays out.
base: plain
keywords: "yes,no,up,down,left,right,stop,go"
data: {homophones: [know, write, rite, wright, yeah], echo: 4}
mix: {keyword: 0.6, other_word: 0.17, speech: 0.14, silence: 0.04, cut_word: 0.05, half_spoken: 0, spliced: 0, backwards: 0, mined: 0}
train: {steps: 4000, batch_seconds: 64, learning_rate: 0.002, warmup_steps: 120, validations: 3}
teacher: {model: openai/whisper-tiny, steps: 900, learning_rate: 0.0002}
calibration: {false_alarms_per_hour: 1}
