"""What a spotter's results come to, in words."""

from __future__ import annotations

from firstword.kws.evaluation.results import FEWEST_RECORDINGS, KwsResults

_ENOUGH_RECORDINGS = 50
_MOST_MISSED, _MOST_ALARMS_AN_HOUR = 0.1, 2.0


def verdict(results: KwsResults) -> list[str]:
    """A few sentences: how often it misses, how often it fires by mistake, how sure that is, and what to do."""
    stream = results.summary()["stream"]
    recordings, speech_hours = stream["distinct_keywords"], stream["negative_hours"]
    misses, alarms = stream["frr"], stream["fa_per_hour"]
    if recordings < FEWEST_RECORDINGS:
        held = f"{recordings} recording{'' if recordings == 1 else 's'}"
        lines = [f"It is untested: {held} of the keywords cannot show how often it misses."]
    else:
        lines = [f"On this audio it misses {100 * misses:.1f} keywords in 100."]
        if recordings < _ENOUGH_RECORDINGS:
            most = 100 * stream["frr_interval"][1]
            lines.append(f"That rests on only {recordings} recordings, so it may be as many as {most:.0f}.")
    if stream["false_alarms"]:
        lines.append(f"It fires by mistake {alarms:.1f} times an hour.")
    else:
        lines.append(f"It never fired by mistake, which still allows {stream['fa_per_hour_interval'][1]:.1f} an hour.")
    if speech_hours < 1:
        lines.append(f"Only {60 * speech_hours:.0f} minutes of other speech were played; --negatives adds more.")
    if results.is_validation:
        lines.append("This audio set the threshold, so it is no test of false alarms: evaluate on other audio.")
    elif alarms > _MOST_ALARMS_AN_HOUR:
        lines.append("That is too often to listen all day: train on audio like the false alarms, as negatives.")
    if recordings >= FEWEST_RECORDINGS and misses > _MOST_MISSED:
        lines.append("People would have to repeat themselves: train on more recordings, by more voices.")
    return lines
