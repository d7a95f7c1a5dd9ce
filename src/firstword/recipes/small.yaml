# 3M parameters: hours of audio; minutes of a GPU, or hours of a CPU. These are the defaults of every setting.
