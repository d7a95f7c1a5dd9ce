"""Checks exported graphs against PyTorch. An export that differs fails."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from firstword.export.graphs import chunking_of
from firstword.models.decoder import Decoder
from firstword.models.frontend import with_margins
from firstword.models.network import Network
from firstword.models.parakeet import Streaming
from firstword.runtime import bundle
from firstword.runtime.errors import FirstwordError
from firstword.runtime.recognizer import open_engine
from firstword.runtime.samples import Floats

STEPS = 200
TOLERANCE: dict[bundle.Precision, float] = {"float32": 1e-3, "int8": 0.25}
"""The largest relative error of any frame's output. int8 is then judged by its error rate."""


def probe_audio(clips: int, samples: int) -> Floats:
    """Seeded bursts of coloured noise, a different level for each clip."""
    rng = np.random.default_rng(0)
    noise = rng.uniform(-1, 1, (clips, samples + 1))
    colour, level = (rng.random((clips, samples // 1600 + 1)).repeat(1600, 1)[:, :samples] for _ in range(2))
    audio = (noise[:, 1:] + (2 * colour - 1) * noise[:, :-1]) * level**4 * 0.4 / 4.0 ** np.arange(clips)[:, None]
    return audio.astype(np.float32)


def require_close(name: str, got: NDArray[np.float32], expected: torch.Tensor, tolerance: float) -> None:
    wanted = expected.numpy()
    error = float((np.linalg.norm(got - wanted, axis=-1) / np.linalg.norm(wanted, axis=-1)).max())
    if not error <= tolerance:
        raise FirstwordError(f"export failed: {name} differs from PyTorch by {error:.2g}, over {tolerance:g}")


@torch.no_grad()
def check_bundle(folder: Path, network: Network | Streaming) -> None:
    """Chained steps, alone and in a batch of three, against the masked pass that training ran."""
    manifest = bundle.read_manifest(folder, bundle.AsrManifest)
    chunking = chunking_of(manifest)
    if isinstance(network, Network):
        audio = probe_audio(3, STEPS * manifest.step_samples)
        masked = network(network.features(with_margins(torch.from_numpy(audio))), chunking)
        if network.decoder is not None:
            _check_second_pass(folder, network.decoder, masked.encoded[:1, :50], network.config.classes)
    else:
        steps = max(3 * chunking.left_frames // (2 * chunking.chunk_frames), 16)  # dear, so just until the ring wraps
        audio = probe_audio(3, steps * manifest.step_samples)
        masked = network(network.features(torch.from_numpy(audio)))
    cases = {bundle.ENCODERS[precision]: precision for precision in bundle.precisions(folder)}
    cases[bundle.PACKED] = "int8"
    for name, precision in cases.items():
        engine = open_engine(folder, manifest, precision, torch.get_num_threads(), compiled=name == bundle.PACKED)
        for batch in 1, 3:
            for got, expected in zip(engine.run_clips(audio[:batch]), masked[:2], strict=True):
                require_close(name, got, expected[:batch], TOLERANCE[precision])


def _check_second_pass(folder: Path, decoder: Decoder, encoded: torch.Tensor, classes: int) -> None:
    lengths = torch.tensor([12, 0, 5, 1])
    labels = torch.randint(1, classes, (4, 13), generator=torch.Generator().manual_seed(0))
    labels *= torch.arange(13) < lengths[:, None]
    feed = {"encoded": encoded.numpy(), "labels": labels.numpy(), "lengths": lengths.numpy()}
    (scores,) = bundle.open_graph(folder / bundle.DECODER, threads=1).run(None, feed)
    require_close(bundle.DECODER, scores, decoder(encoded, None, labels, lengths), TOLERANCE["float32"])
