# 3M parameters: hours of audio, and hours of a CPU. It changes nothing, so these are the defaults of every setting.
