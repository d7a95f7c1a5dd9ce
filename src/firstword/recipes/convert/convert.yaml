# Makes a Parakeet CTC model stream, from untranscribed audio. These are the defaults of a conversion.
streaming: {chunk_ms: 160, lookahead_ms: 160}
adapters: {kind: low_rank, rank: 32}
distill: {min_delay_ms: 0, tab_ms: 160}
