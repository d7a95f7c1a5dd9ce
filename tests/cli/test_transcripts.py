from pathlib import Path

import pytest

from firstword import FirstwordError
from firstword.cli.inputs import Input
from firstword.cli.transcripts import write_transcript


def test_a_file_that_appears_while_its_audio_is_heard_is_kept(tmp_path):
    def events():
        (tmp_path / "a.txt").write_text("mine")
        yield from ()

    with pytest.raises(FirstwordError, match="not written over"):
        write_transcript(tmp_path / "a.txt", Input("a.wav", False, "", iter(()), Path("a.wav")), events(), "txt", False)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
