"""Turn offline speech models into streaming ones, and run them on a plain CPU."""

from firstword.loading import load
from firstword.runtime.errors import FirstwordError
from firstword.runtime.events import Final, Partial, Word

__all__ = ["Final", "FirstwordError", "Partial", "Word", "load"]
