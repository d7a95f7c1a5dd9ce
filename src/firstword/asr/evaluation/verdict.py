"""What a recogniser's results come to, in words."""

from __future__ import annotations

from firstword.asr.evaluation.delay import summarise
from firstword.asr.evaluation.results import Results

_GRADES = {
    0.05: "good enough to read as it stands",
    0.15: "fit for captions and commands, with errors that a reader will notice",
    0.35: "enough for the gist, and no more",
    float("inf"): "not usable",
}
_ENOUGH_WORDS = 1000
_FEW_HOURS = 10


def verdict(results: Results) -> list[str]:
    """A few sentences: how good it is, how late, how sure that is, and what to do about it."""
    manifest, errors = results.model.manifest, (results.final or results.live).words
    words = int(errors.lengths.sum())
    if not words:
        return [
            f"Nothing is said in this audio, so there is no error rate. The model wrote {errors.edits.sum()} words."
        ]
    wrong = "differ from the teacher's" if results.text_source == "teacher" else "are wrong"
    grade = next(grade for limit, grade in _GRADES.items() if errors.rate <= limit)
    lines = [f"On this audio, {100 * errors.rate:.1f} words in 100 {wrong}: {grade}."]
    if results.final:
        lines.append(f"In the live text, before the second pass, {100 * results.live.words.rate:.1f} {wrong}.")
    if results.teacher:
        lines.append(f"The offline teacher has {100 * results.teacher.words.rate:.1f}.")
    if results.time_source != "teacher" and (delay := summarise(results.live.delays.words)):
        when = "after" if delay["p50"] >= 0 else "before"
        lines.append(f"A word typically shows {abs(delay['p50']):.0f} ms {when} its end.")
    if words < _ENOUGH_WORDS:
        lines.append(f"That rests on only {words} words, so other audio of this kind may score quite differently.")
    if (
        manifest.kind == "student"
        and errors.rate > 0.15
        and manifest.made.get("training_hours", _FEW_HOURS) < _FEW_HOURS
    ):
        lines.append(
            "A new student needs hundreds of hours for general speech; a conversion (--recipe convert) needs about one."
        )
    return lines
