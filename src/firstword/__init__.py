"""Turn offline speech models into streaming ones, and run them on a plain CPU."""

from firstword.loading import load
from firstword.runtime.errors import FirstwordError
from firstword.runtime.events import Detection, Final, Partial, Word

__all__ = ["Detection", "Final", "FirstwordError", "Partial", "Word", "load"]
