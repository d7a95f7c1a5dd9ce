import io

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstword import Final, Word
from firstword.runtime.asr.subtitles import subtitles


def final(*timed):
    return Final("", tuple(Word(text, start, start + 0.2, start, 1) for text, start in timed))


def read_back(text, kind):
    """(start, end, text) as FFmpeg reads them."""
    with av.open(io.BytesIO(text.encode()), format={"vtt": "webvtt"}.get(kind, kind)) as file:
        packets = [packet for packet in file.demux() if packet.size]
        return [(packet.pts, packet.pts + packet.duration, bytes(packet).decode()) for packet in packets]


def test_both_formats_as_they_are_written():
    finals = [final(("one", 0.5), ("two", 0.9), ("three", 2.0)), Final("", ()), final(("你", 3661), ("好", 3661.2))]
    assert "".join(subtitles(finals, "srt")) == (
        "1\n00:00:00,500 --> 00:00:01,600\none two\n\n2\n00:00:02,000 --> 00:00:02,700\nthree\n\n"
        "3\n01:01:01,000 --> 01:01:01,900\n你好\n\n"
    )
    assert "".join(subtitles(finals, "vtt")).startswith("WEBVTT\n\n00:00:00.500 --> 00:00:01.600\none two\n\n")
    assert ["".join(subtitles([], kind)) for kind in ("srt", "vtt")] == ["", "WEBVTT\n\n"]


@pytest.mark.parametrize(
    ("kind", "shown"), [("vtt", "&lt;b&gt;a&amp;b --&gt; {\\an8} c d"), ("srt", "‹b›a&b --› ｛\\an8｝ c d")]
)
def test_words_stay_text(kind, shown):
    words = final(("<b>a&b", 0), ("-->", 0.2), ("{\\an8}", 0.4), ("c\n\nd", 0.6))
    assert read_back("".join(subtitles([words], kind)), kind) == [(0, 1300, shown)]


@pytest.mark.parametrize("kind", ["srt", "vtt"])
@given(st.lists(st.tuples(st.text("ab", min_size=1, max_size=20), st.floats(0.2, 1.2), st.booleans()), min_size=1))
def test_cues_hold_every_word_once_in_order_and_fit_a_screen(kind, spoken):
    groups, now = [[]], 0
    for text, gap, ends in spoken:
        groups[-1].append((text, now := now + gap))
        groups += [[]] * ends
    cues = read_back("".join(subtitles([final(*group) for group in groups], kind)), kind)
    assert " ".join(text for _, _, text in cues).split() == [text for text, _, _ in spoken]
    times = [time for cue in cues for time in cue[:2]]
    assert times == sorted(times)
    for start, end, text in cues:
        assert 0 < end - start <= 6501
        assert len(text.splitlines()) <= 2
        assert max(map(len, text.splitlines())) <= 42


def test_cues_break_after_a_sentence_or_a_late_comma_and_not_after_a_title():
    expected = [
        "We all asked Mr. Smith about it.",
        "No. He said that the early train from the coast, which is slow,",
        "would not be coming in today",
    ]
    text = " ".join(expected)
    words = tuple(Word(word, 0.3 * at, 0.3 * at + 0.3, 9, 1) for at, word in enumerate(text.split()))
    cues = list(subtitles([Final(text, words)], "vtt"))[1:]
    assert [" ".join(cue.split("\n")[1:]).strip() for cue in cues] == expected
