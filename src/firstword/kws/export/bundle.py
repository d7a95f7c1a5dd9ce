"""Writes a keyword student as a bundle."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from onnxscript import ir
from torch import Tensor, nn

from firstword.export.parity import STEPS, TOLERANCE, probe_audio, require_close
from firstword.export.rounding import as_int8
from firstword.export.tracing import places_in, save_sharing
from firstword.kws.export.graph import SMOOTHING, spotter_graph
from firstword.kws.models import logmel
from firstword.kws.models.causal_cnn import PlainStudent, ResidualStudent, Student
from firstword.kws.models.logmel import LEFT_SAMPLES, STEP_MS, STEP_SAMPLES, LogMel
from firstword.runtime import bundle
from firstword.runtime.bundle import write_manifest
from firstword.runtime.checksums import write_checksums
from firstword.runtime.kws.spotter import Spotter
from firstword.runtime.packed import HEAD, SpotterName, TensorPart, write_packed

REFRACTORY_MS, FLUSH_MS = 500, 300


@torch.no_grad()
def write_spotter(
    folder: Path,
    student: Student,
    keywords: Sequence[str],
    made: dict[str, Any],
    licences: Sequence[str] = (),
    homophones: Sequence[str] = (),
) -> bundle.KwsManifest:
    """Write `student` as a bundle in a new folder, and check it. Its threshold is 0.5 until it is calibrated."""
    student = rounded(student)
    graph, state_size = spotter_graph(student)
    manifest = bundle.KwsManifest(
        parameters=sum(parameter.numel() for parameter in student.parameters()),
        front_end=bundle.FrontEnd(features="log-mel-64", left_samples=LEFT_SAMPLES, right_samples=0, start="mirror"),
        timing=bundle.Timing(
            frame_ms=STEP_MS, chunk_ms=STEP_MS, left_context_ms=student.past_steps * STEP_MS, flush_ms=FLUSH_MS
        ),
        states=[bundle.State(name="state", layers=1, shape=[state_size], ring=False)],
        precision="int8",
        network=student.config,
        made=made,
        licences=list(licences),
        keywords=list(keywords),
        homophones=list(homophones),
        threshold=0.5,
        calibration=None,
        refractory_ms=REFRACTORY_MS,
        macs_per_second=student.macs_per_second,
    )
    folder.mkdir()
    write_packed(folder / bundle.PACKED, {name: each.numpy() for name, each in _packed_tensors(student).items()}, 8)
    packed = folder / bundle.PACKED
    save_sharing(ir.from_proto(graph), folder / bundle.SPOTTER, packed, places_in(packed))
    write_manifest(folder, manifest)
    write_checksums(folder)
    check_spotter(folder, student)
    return manifest


def _packed_tensors(student: Student) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {
        SpotterName.MEL_PLACES: LogMel().places[:-1],  # the last bin is above every band
        SpotterName.LEVELS: torch.tensor([logmel.SPREAD, logmel.FLOOR, logmel.GAIN]),
        SpotterName.SMOOTHING: torch.tensor(SMOOTHING),
    }
    assert isinstance(student, ResidualStudent | PlainStudent)
    layers: dict[str, nn.Linear] = {SpotterName.STEM: student.stem, HEAD: student.head}
    if isinstance(student, ResidualStudent):
        layers[SpotterName.PATCHES] = student.patches
        for index, block in enumerate(student.residual_blocks):
            layers |= {SpotterName.EXPAND.of(index): block.expand, SpotterName.PROJECT.of(index): block.project}
            tensors[SpotterName.TAPS.of(index)] = block.depthwise.weight.detach()
    else:
        layers |= {SpotterName.CONVOLUTION.of(index): each.linear for index, each in enumerate(student.convolutions)}
        tensors[SpotterName.DILATIONS] = torch.tensor([each.dilation for each in student.convolutions])
    for name, layer in layers.items():
        integers, scales = as_int8(layer.weight)
        bias = torch.zeros(len(scales)) if layer.bias is None else layer.bias.detach()
        tensors |= {f"{name}.{TensorPart.INTEGERS}": integers, f"{name}.{TensorPart.SCALES}": scales[:, 0]}
        tensors[f"{name}.{TensorPart.BIAS}"] = bias
    return tensors


@torch.no_grad()
def rounded(student: Student) -> Student:
    """A copy of `student` with its linear layers rounded to the int8 weights that the bundle holds."""
    student = copy.deepcopy(student).eval()
    for layer in student.modules():
        if isinstance(layer, nn.Linear):
            layer.weight.copy_(torch.mul(*as_int8(layer.weight)))
    return student


@torch.no_grad()
def smoothed_scores(student: Student, samples: Tensor) -> Tensor:
    """The smoothed class probabilities, (B, steps, classes), that a stream gives for (B, N) samples."""
    probabilities = F.pad(student(LogMel()(samples))[0].softmax(2), (0, 0, len(SMOOTHING) - 1, 0))
    return probabilities.unfold(1, len(SMOOTHING), 1) @ torch.tensor(SMOOTHING)


def check_spotter(folder: Path, student: Student) -> None:
    """Refuse a bundle on which an engine's scores differ from `student`'s.

    Chained steps, alone and in a batch of three, against the whole pass that training ran.
    """
    audio = probe_audio(3, STEPS * STEP_SAMPLES)
    expected = smoothed_scores(student, torch.from_numpy(audio))
    for name in bundle.SPOTTER, bundle.PACKED:
        engine = Spotter(folder, compiled=name == bundle.PACKED).engine
        for batch in 1, 3:
            scores = engine.run_clips(audio[:batch])[0].reshape(batch, STEPS, -1)
            require_close(name, scores, expected[:batch], TOLERANCE["float32"])
