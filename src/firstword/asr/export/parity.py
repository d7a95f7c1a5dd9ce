"""Checks a recogniser's bundle against PyTorch. An export that differs fails."""

from __future__ import annotations

from pathlib import Path

import torch

from firstword.asr.export.graphs import chunking_of
from firstword.asr.export.offline import check_offline
from firstword.asr.export.transducer import check_transducer
from firstword.asr.models.decoder import Decoder
from firstword.asr.models.frontend import with_margins
from firstword.asr.models.network import Network, Output
from firstword.asr.models.parakeet import HeadOutput, OfflineParakeet, StreamingParakeet
from firstword.export.parity import CONVERTED_SHARE, STEPS, TOLERANCE, probe_audio, require_close
from firstword.runtime import bundle
from firstword.runtime.asr.recognizer import open_engine
from firstword.runtime.building.probe import probe_speech


@torch.no_grad()
def check_bundle(folder: Path, network: Network | StreamingParakeet, offline: OfflineParakeet | None = None) -> None:
    """Check the bundle's chained steps, alone and in a batch of three, against the masked pass that training ran."""
    manifest = bundle.read_manifest(folder, bundle.AsrManifest)
    chunking = chunking_of(manifest)
    masked: Output | HeadOutput
    if isinstance(network, Network):
        audio = probe_audio(3, STEPS * manifest.chunk_samples)
        masked = network(network.features(with_margins(torch.from_numpy(audio))), chunking)
        if network.decoder is not None:
            _check_rescoring(folder, network.decoder, masked.encoded[:1, :50], network.config.classes)
    else:
        steps = max(3 * chunking.left_frames // (2 * chunking.chunk_frames), 16)  # dear, so just until the ring wraps
        audio = probe_speech(3, steps * manifest.chunk_samples)
        masked = network(network.features(torch.from_numpy(audio)))
        if network.transducer is not None:
            check_transducer(folder, network.transducer, masked.frames[0])
    cases = {bundle.ENCODERS[precision]: precision for precision in bundle.precisions(folder)}
    cases[bundle.PACKED] = "int8"
    for name, precision in cases.items():
        engine = open_engine(folder, manifest, precision, torch.get_num_threads(), compiled=name == bundle.PACKED)
        share = 1.0 if isinstance(network, Network) else CONVERTED_SHARE[precision]
        for batch in 1, 3:
            for got, expected in zip(engine.run_clips(audio[:batch]), masked[:2], strict=True):
                require_close(name, got, expected[:batch], TOLERANCE[precision], share)
        if offline and precision == "int8":
            assert isinstance(manifest, bundle.ConvertedManifest)
            check_offline(folder, manifest, engine, offline)
        del engine  # before the next is opened: each holds all the weights


def _check_rescoring(folder: Path, decoder: Decoder, encoded: torch.Tensor, classes: int) -> None:
    lengths = torch.tensor([12, 0, 5, 1])
    labels = torch.randint(1, classes, (4, 13), generator=torch.Generator().manual_seed(0))
    labels *= torch.arange(13) < lengths[:, None]
    feed = {"encoded": encoded.numpy(), "labels": labels.numpy(), "lengths": lengths.numpy()}
    (scores,) = bundle.open_graph(folder / bundle.DECODER, threads=1).run(None, feed)
    require_close(bundle.DECODER, scores, decoder(encoded, None, labels, lengths), TOLERANCE["float32"])
