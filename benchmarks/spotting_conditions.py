"""A spotter's misses through other rooms, microphones and levels, at its locked threshold.

    pip install '.[peers]'
    python benchmarks/spotting_conditions.py MODEL RECORDINGS NOISE

The stream is `firstword evaluate`'s, at 10 dB. The rooms are pyroomacoustics' and the filters SciPy's, so none is
made the way that training makes its own.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyroomacoustics
from scipy import signal

import firstword
from firstword.data.negatives import read_negatives
from firstword.kws.data.recordings import load_recordings
from firstword.kws.data.split import Split
from firstword.kws.data.stream import StreamPlan
from firstword.kws.data.words import read_words
from firstword.kws.evaluation.continuous import StreamRun

Change = Callable[[np.ndarray], np.ndarray]


def room(size: list[float], rt60_s: float, distance_m: float) -> Change:
    absorption, order = pyroomacoustics.inverse_sabine(rt60_s, size)
    box = pyroomacoustics.ShoeBox(size, 16000, materials=pyroomacoustics.Material(absorption), max_order=order)
    box.add_source([1.0, 1.3, 1.6]).add_microphone([1.0 + distance_m, 1.7, 1.0]).compute_rir()
    response = box.rir[0][0] / np.linalg.norm(box.rir[0][0])
    direct = int(np.argmax(np.abs(response) > 0.5 * np.abs(response).max()))
    return lambda samples: signal.fftconvolve(samples, response)[direct : direct + len(samples)]


def band(low_hz: float, high_hz: float) -> Change:
    sections = signal.butter(4, [low_hz, high_hz], "bandpass", fs=16000, output="sos")
    return lambda samples: signal.sosfilt(sections, samples)


def tinny(samples: np.ndarray) -> np.ndarray:
    """No bass, and a resonance of 12 dB at 2.5 kHz."""
    return band(400, 7500)(samples + 3 * signal.lfilter(*signal.iirpeak(2500, 2, fs=16000), samples))


def conditions() -> dict[str, Change]:
    return {
        "unchanged": lambda samples: samples,
        "20 dB quieter": lambda samples: samples / 10,
        "20 dB louder, clipped": lambda samples: samples * 10,
        "telephone band": band(300, 3400),
        "tinny microphone": tinny,
        "living room, 2 m, RT60 0.4 s": room([5, 4, 2.6], 0.4, 2),
        "hall, 4 m, RT60 0.8 s": room([9, 7, 3.5], 0.8, 4),
    }


def main(model: str, recordings: Path, noise: Path) -> None:
    spotter = firstword.load(model)
    words = load_recordings(read_words(recordings, "test", spotter.keywords).clips, spotter.keywords, "test")
    plan = StreamPlan(words, spotter.keywords, {}, Split([], [], {}, read_negatives([noise], "test")).noises, (10, 10))
    for name, change in conditions().items():
        as_recorded = ((change(scene.samples).clip(-1, 0.9999) * 32768).round().astype(np.int16) for scene in plan)
        run = StreamRun(spotter, (scene._replace(samples=pcm) for scene, pcm in zip(plan, as_recorded, strict=True)))
        tally, said = run.truth.tally(run.detections), len(run.truth.keywords)
        print(f"{name:30} FRR {1 - len(tally.delays_s) / said:5.1%} of {said}, {tally.late} of them late")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("recordings", type=Path)
    parser.add_argument("noise", type=Path)
    main(**vars(parser.parse_args()))
