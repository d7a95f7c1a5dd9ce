"""A bundle's files, and `model.json`, which describes them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError

from firstword.runtime.errors import FirstwordError, first_line, first_problem
from firstword.runtime.frozen import Frozen
from firstword.runtime.migrations import from_format_1
from firstword.runtime.networks import NetworkConfig, ParakeetConfig, StudentConfig, TransducerConfig
from firstword.runtime.samples import SAMPLE_RATE

if TYPE_CHECKING:
    import onnxruntime

FORMAT_VERSION = 2
MAX_BEAM, MAX_UTTERANCE_S = 100, 300
Precision = Literal["int8", "float32"]

MANIFEST = "model.json"
ENCODERS: dict[Precision, str] = {"int8": "encoder.int8.onnx", "float32": "encoder.onnx"}
FRONT, PACKED = "front.onnx", "packed.safetensors"
DECODER = "decoder.onnx"
PREDICTORS: dict[Precision, str] = {"int8": "predictor.int8.onnx", "float32": "predictor.onnx"}
JOINTS: dict[Precision, str] = {"int8": "joint.int8.onnx", "float32": "joint.onnx"}
OFFLINE_FRONT, OFFLINE_ENCODER, OFFLINE_JOINT = "offline_front.onnx", "offline.int8.onnx", "offline_joint.int8.onnx"
WEIGHTS = "weights.safetensors"
ADAPTERS, BASE = "adapters.safetensors", "base.json"
SPOTTER = "spotter.onnx"
CURVES, RELATIONS = "training.json", "relations.json"

STATISTICS = "statistics"
"""The state of a converted model's front end."""

_SLOWER_FUSED = ["SkipLayerNormFusion"]  # on a CPU it takes several times as long as the two nodes that it joins
_PER_MS = SAMPLE_RATE // 1000


class FrontEnd(Frozen):
    """A model's features, and the margins of 16 kHz samples that each step reads around its chunk.

    The model computes the features itself.
    """

    features: str
    left_samples: NonNegativeInt
    right_samples: NonNegativeInt
    start: Literal["mirror", "zeros"]
    """What a stream's first left margin holds: the audio's start mirrored, as in Kaldi, or zeros, as in NeMo."""


class Timing(Frozen):
    """How a model streams: the lengths of its frame, chunk, left context, look-ahead and flush."""

    frame_ms: PositiveInt
    chunk_ms: PositiveInt
    left_context_ms: PositiveInt
    lookahead_frames: NonNegativeInt = 0
    """The frames after a chunk that the encoder runs as well. They lie in the front end's right margin."""
    flush_ms: NonNegativeInt
    """The silence that `finish` appends, so that tokens which the model holds back come out."""
    revises: bool = False
    """Whether the look-ahead's frames are output too, for provisional words."""


class State(Frozen):
    """One kind of tensor that the ONNX graph carries from step to step, such as the attention cache.

    It is graph inputs `name.0`, `name.1`, ... of shape (batch, *shape), and one output `name`, stacked by layer.
    """

    name: str
    layers: PositiveInt
    shape: list[PositiveInt]
    ring: bool
    """If true, the shape is (heads, slots, size) and the output holds only new frames: frame n goes to slot
    n mod slots. If false, the output replaces the state."""

    @property
    def inputs(self) -> list[str]:
        return [f"{self.name}.{layer}" for layer in range(self.layers)]


class Decoding(Frozen):
    """A recogniser's default settings for endpoints, beam search and rescoring."""

    endpoint_s: float = Field(1.0, gt=0, le=MAX_UTTERANCE_S)
    sentence_endpoint_s: float = Field(0.56, gt=0, le=MAX_UTTERANCE_S)
    """The endpoint once the live text ends in a full stop, a question mark or an exclamation mark."""
    max_utterance_s: float = Field(30.0, gt=0, le=MAX_UTTERANCE_S)
    beam: int = Field(10, ge=2, le=MAX_BEAM)
    """When rescoring."""
    ctc_weight: float = Field(0.3, ge=0)
    reverse_weight: float = Field(0.5, ge=0, le=1)
    patience_frames: int = Field(6, ge=0, le=100)
    """How many blanks a transducer's live greedy search adds up, to tell that a token is due."""


class Manifest(Frozen):
    """A bundle's `model.json`: the fields that both tasks share."""

    format_version: Literal[2] = 2
    task: str
    parameters: PositiveInt
    """Of the streaming model, without an attention decoder."""
    front_end: FrontEnd
    timing: Timing
    states: list[State]
    precision: Precision
    made: dict[str, Any]
    """How it was made, for people to read. No behaviour depends on it."""
    licences: list[str]

    @property
    def chunk_samples(self) -> int:
        """The length of a chunk, which is what one step adds."""
        return self.timing.chunk_ms * _PER_MS

    @property
    def window_samples(self) -> int:
        return self.front_end.left_samples + self.chunk_samples + self.front_end.right_samples

    @property
    def flush_samples(self) -> int:
        return self.timing.flush_ms * _PER_MS

    @property
    def lookahead_ms(self) -> float:
        return self.front_end.right_samples / _PER_MS


class AsrManifest(Manifest):
    """A recogniser's `model.json`: the fields that new students and converted models share."""

    task: Literal["asr"] = "asr"
    kind: str
    network: NetworkConfig | ParakeetConfig
    teacher_fingerprint: str | None = None
    rescoring: bool
    decoding: Decoding
    tokens: list[str]

    @property
    def transducer(self) -> TransducerConfig | None:
        """None for a CTC model."""
        return self.network.transducer if isinstance(self.network, ParakeetConfig) else None

    @property
    def has_second_pass(self) -> bool:
        """Whether the bundle holds the offline model too."""
        return False


class StudentManifest(AsrManifest):
    """The `model.json` of a recogniser that was trained as a new student."""

    kind: Literal["student"] = "student"
    network: NetworkConfig


class ConvertedManifest(AsrManifest):
    """The `model.json` of a recogniser that was converted from an offline one."""

    kind: Literal["converted"] = "converted"
    network: ParakeetConfig
    adapter_rank: PositiveInt | None
    """None if every weight was trained."""
    offline_frames: NonNegativeInt = 0
    """The longest clip that the offline model's second pass takes; 0 if the bundle has none."""

    @property
    def has_second_pass(self) -> bool:
        return self.offline_frames > 0


class Threshold(Frozen):
    """The threshold that a validation stream gave for a rate of false alarms."""

    false_alarms_per_hour: float = Field(gt=0)
    threshold: float = Field(gt=0, le=1)
    supported: bool
    """False if the stream was too short to show that rate, or no threshold reached it."""


class Calibration(Frozen):
    """A spotter's thresholds for several rates of false alarms, and the hours of audio that they were set on."""

    false_alarms_per_hour: float = Field(gt=0)
    """The rate that the bundle's own threshold is for."""
    hours: float
    negative_hours: float
    thresholds: list[Threshold]


class KwsManifest(Manifest):
    """A keyword spotter's `model.json`: its keywords, its thresholds and its network's sizes."""

    task: Literal["kws"] = "kws"
    network: StudentConfig
    keywords: list[str] = Field(min_length=1)
    homophones: list[str] = Field(default_factory=list)
    """Words that sound like a keyword, so that speech which holds one is no negative."""
    threshold: float = Field(gt=0, le=1)
    calibration: Calibration | None
    refractory_ms: NonNegativeInt
    macs_per_second: PositiveInt

    @property
    def warning(self) -> str | None:
        """Why the threshold may not give the rate that it was set for."""
        if self.calibration is None:
            return "the threshold is not calibrated"
        rate, hours = self.calibration.false_alarms_per_hour, self.calibration.negative_hours
        if any(row.supported for row in self.calibration.thresholds if row.false_alarms_per_hour == rate):
            return None
        if rate * hours >= 1:
            return f"no threshold kept the validation stream to {rate:g} false alarms an hour; train for longer"
        return (
            f"too few hours of negatives to support {rate:g} false alarms an hour: the threshold was set on "
            f"{hours:.2f} h, and that takes {1 / rate:.3g}. Expect about {1 / max(hours, 0.001):.1f} an hour, "
            "or give more --negatives"
        )


Kind = TypeVar("Kind", AsrManifest, KwsManifest)

_TASKS = {"asr": "a recogniser, for `firstword transcribe`", "kws": "a keyword spotter, for `firstword spot`"}


@overload
def read_manifest(folder: Path) -> AsrManifest | KwsManifest: ...
@overload
def read_manifest(folder: Path, kind: type[Kind]) -> Kind: ...
def read_manifest(folder: Path, kind: type[Manifest] | None = None) -> Manifest:
    """Read and check a bundle's `model.json`, of any format. With `kind`, a bundle of the other task is refused."""
    path = folder / MANIFEST
    if not path.is_file():
        problem = f"it has no {MANIFEST}" if folder.exists() else "no such folder"
        raise FirstwordError(f"{folder}: not a model ({problem}); `firstword distill` writes one to OUT/model")
    try:
        fields = json.loads(path.read_bytes())
    except ValueError as error:
        raise FirstwordError(f"{path}: damaged ({first_line(error)})") from error
    if not isinstance(fields, dict):
        raise FirstwordError(f"{path}: damaged (not a JSON object)")
    version = fields.get("format_version", 1)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise FirstwordError(f"{path}: format {version} is newer than this firstword reads; upgrade firstword")
    try:
        fields = from_format_1(fields) if version == 1 else fields
    except (ArithmeticError, AttributeError, LookupError, TypeError) as error:
        raise FirstwordError(f"{path}: damaged ({error!r})") from error
    try:
        manifest = _class_of(fields).model_validate(fields)
    except ValidationError as error:
        if all(problem["type"] == "extra_forbidden" for problem in error.errors()):
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise FirstwordError(f"{path}: it has {field}, so it is from a later release; upgrade firstword") from error
        raise FirstwordError(f"{path}: damaged ({first_problem(error)})") from error
    if kind and not isinstance(manifest, kind):
        raise FirstwordError(f"{folder}: this model is {_TASKS[manifest.task]}")
    return manifest


def _class_of(fields: dict[str, Any]) -> type[Manifest]:
    if fields.get("task") == "kws":
        return KwsManifest
    return ConvertedManifest if fields.get("kind") == "converted" else StudentManifest


def precisions(folder: Path) -> list[Precision]:
    """The precisions that a recogniser's bundle has a graph for. A converted model's float32 graph is optional."""
    return [precision for precision, name in ENCODERS.items() if (folder / name).is_file()]


def open_graph(path: Path, threads: int) -> onnxruntime.InferenceSession:
    """Load an ONNX graph into ONNX Runtime, on the CPU."""
    import onnxruntime  # not before it is needed: the compiled engine starts sooner without it

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or its threads spin between live steps
    options.enable_cpu_mem_arena = path.name != SPOTTER  # for tensors that small, malloc is quicker
    options.log_severity_level = 4  # it would print each error as well as raise it
    try:
        return onnxruntime.InferenceSession(
            str(path), options, providers=["CPUExecutionProvider"], disabled_optimizers=_SLOWER_FUSED
        )
    except Exception as error:  # ONNX Runtime's errors share no other base class
        raise FirstwordError(f"{path}: missing or damaged ({first_line(error)})") from error


def write_manifest(folder: Path, manifest: Manifest) -> None:
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
