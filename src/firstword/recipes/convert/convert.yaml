# Makes a Parakeet model stream, from untranscribed audio, with the defaults for its family: CTC or transducer.
adapters: {kind: low_rank, rank: 32}
