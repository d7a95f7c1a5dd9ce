from firstword import Final, Partial, Word
from firstword.asr.evaluation.revisions import follow_revisions
from firstword.asr.evaluation.scoring import standardised, word_errors


def final(text, emitted_at):
    return Final(text, tuple(Word(word, 0, 0, emitted_at, 1) for word in text.split()))


def test_a_word_that_grows_has_not_changed_and_one_that_comes_back_stands_only_since_then():
    texts = ["Tu", "Turn of", "Turn on", "Turn of", "Turn off, the", "Turn off, the fan"]
    events = [Partial(text, time) for time, text in enumerate(texts)]
    events += [final("Turn off, the", 0), Partial("fan now", 7), Partial("fan", 8), Partial("fan now", 9)]
    words, changed = follow_revisions([*events, final("fan now.", 0)])
    assert [(word.text, word.emitted_at) for word in words] == [
        ("turn", 1),
        ("off", 4),
        ("the", 4),
        ("fan", 5),
        ("now", 9),
    ]
    assert changed == 2


def test_a_known_language_is_scored_however_its_numbers_titles_and_tags_are_written():
    references = ["Mr. Grey's colour costs $5 [noise] for 6 minutes."]
    heard = ["mister grey's color costs five dollars for six minutes"]
    assert word_errors(standardised(references, "en-GB"), standardised(heard, "en")).rate == 0
    assert standardised(["Um sechs (leise) Uhr, schön!"], "de")[0].split() == ["um", "sechs", "uhr", "schön"]
    assert standardised(references, None) == references
