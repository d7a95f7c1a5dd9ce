# The defaults: a wake word or a few commands, from tens to thousands of recordings, on a laptop's CPU.
