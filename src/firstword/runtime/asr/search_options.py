"""How a stream's text is to be searched for and spelled. Both of its passes keep to the same."""

from __future__ import annotations

from typing import NamedTuple

from firstword.runtime.asr.hotwords import Hotwords
from firstword.runtime.asr.languages import Language
from firstword.runtime.asr.search import CtcSearch, Greedy, PrefixBeam
from firstword.runtime.asr.text import Speller
from firstword.runtime.asr.transducer import Transducer
from firstword.runtime.asr.transducer_search import Lattice, TransducerBeam, TransducerGreedy, TransducerSearch


class SearchOptions(NamedTuple):
    """A stream's checked options, from which any number of searches can be opened."""

    speller: Speller
    beam: int
    hotwords: Hotwords | None
    language: Language | None

    def ctc_search(self) -> CtcSearch:
        return Greedy() if self.beam == 1 else PrefixBeam(self.beam, self.hotwords)

    def transducer_search(self, transducer: Transducer, patience: int = 0, skips: bool = False) -> TransducerSearch:
        lattice = Lattice(transducer.config.max_tokens_per_frame, self.language, patience, skips)
        if self.beam == 1:
            return TransducerGreedy(lattice, transducer.start)
        return TransducerBeam(lattice, transducer.start, self.beam, self.hotwords)
