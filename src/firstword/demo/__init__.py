"""The demo's corpus: 18 minutes of home commands, spoken by three synthetic voices."""

from pathlib import Path

CORPUS = Path(__file__).parent / "corpus"
TRAIN, TEST, ALIGNMENTS = CORPUS / "train.list", CORPUS / "test.list", CORPUS / "words.ctm"
