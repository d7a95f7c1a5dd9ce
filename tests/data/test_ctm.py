from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstword import FirstwordError
from firstword.data.ctm import alignments_for, read_ctm
from firstword.data.utterance import Utterance


@given(
    order=st.permutations(range(4)),
    gap=st.sampled_from([" ", "\t", "   "]),
    newline=st.sampled_from(["\n", "\r\n\r\n"]),
)
def test_words_come_in_time_order_without_fillers(tmp_path_factory, order, gap, newline):
    rows = ["a 1 0 0.5 THE(2) 0.9", "a 1 0.5 0.25 <sil>", "a A 1 0.5 你好", "b 1 2 1 Go,"]
    path = tmp_path_factory.mktemp("ctm") / "a.ctm"
    path.write_text("\ufeff;; a comment\n" + newline.join(rows[n].replace(" ", gap) for n in order), encoding="utf-8")
    assert read_ctm(path) == {"a": [("the", 0.5), ("你", None), ("好", 1.5)], "b": [("go", 3)]}


@pytest.mark.parametrize("line", ["a 1 0,5 1 word", "a 1 0.5 word", "a 1 nan 1 word", "a 1 1 -1 word"])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "a.ctm").write_text(f"a 1 0 1 fine\n{line}\n")
    with pytest.raises(FirstwordError, match="line 2: expected"):
        read_ctm(tmp_path / "a.ctm")


def test_utterances_are_found_by_id_or_by_a_stem_that_is_theirs_alone(tmp_path):
    (tmp_path / "a.ctm").write_text("a 1 0 1 one\nb 1 0 1 two\n")
    utterances = [Utterance(name, Path(f"{name}.wav")) for name in ("x/a", "x/b", "y/b")]
    assert alignments_for(utterances, tmp_path / "a.ctm") == [[("one", 1)], [], []]
    with pytest.raises(FirstwordError, match="aligns none"):
        alignments_for(utterances[1:], tmp_path / "a.ctm")
