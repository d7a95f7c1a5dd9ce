"""Every instruction set against the portable one and PyTorch, on random networks whose sizes fit no vector.

A process has one set, so each runs in its own. `make test-arm` adds an emulated one, through FIRSTWORD_TEST_ARM.
"""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest
import torch
from helpers import masked_pass, noise, random_student, relative_error, run_firstword, write_packed_student
from llvmlite import ir
from runtime.engines.engine_outputs import ROWS, operands
from test_stored import AUDIO, STORED

from firstword.asr.models.attention import Chunking
from firstword.kws.export.bundle import rounded, smoothed_scores, write_spotter
from firstword.runtime.engines.compiled import instructions
from firstword.runtime.engines.compiled.instructions import SETTING
from firstword.runtime.engines.compiled.llvm import BYTE, INT
from firstword.runtime.engines.compiled.tiles import Operands, emit_panel

NATIVE = [each.name for each in instructions.available()]
ARM = os.environ.get("FIRSTWORD_TEST_ARM")
SETS = [*NATIVE, *["like-avx512-vnni"] * ("avx512-vnni" not in NATIVE), *["emulated-neon-dot"] * bool(ARM)]

STUDENTS = {
    "narrow": (Chunking(1, 7), 8, {}),
    "odd": (Chunking(3, 66), 8, {"width": 150, "feed_forward": 131, "subsampling_channels": 70, "kernel": 2}),
    "six bits": (Chunking(3, 66), 6, {"width": 150, "feed_forward": 131, "subsampling_channels": 70, "kernel": 2}),
    "whole": (Chunking(2, 2), 8, {"width": 128, "heads": 1, "subsampling_channels": 128, "convolution_norm": "none"}),
    "long": (Chunking(125, 125), 8, {"width": 18, "heads": 3, "convolution_norm": "frozen_batch", "kernel": 15}),
}
TOLERANCES = dict.fromkeys([*STUDENTS, "converted"], 0.06) | {"six bits": 0.12, "residual": 1e-4, "plain": 1e-4}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """A folder of bundles with their audio, and what PyTorch gives for each."""
    folder, expected = tmp_path_factory.mktemp("cases"), {}
    audio = noise(750 * 640) * np.repeat(np.random.default_rng(0).random(750) ** 3, 640).astype(np.float32)
    for name, (chunking, bits, sizes) in STUDENTS.items():
        expected[name] = masked_pass(write_packed_student(folder / name, chunking, bits, **sizes), audio, chunking)
    for name in "residual", "plain":
        write_spotter(folder / name, student := random_student(name), ["a", "b"], {})
        expected[name] = smoothed_scores(rounded(student), torch.from_numpy(audio[None]))[0].numpy()
    for name in expected:
        np.save(folder / name, audio[None])
    shutil.copytree(STORED / "0.4.0/converted", folder / "converted")
    np.save(folder / "converted", np.stack([AUDIO] * 5))
    return folder, expected | {
        "converted": np.array(json.loads((STORED / "0.4.0/expected.json").read_text())["converted"])
    }


@pytest.fixture(scope="module")
def outputs(cases, tmp_path_factory):
    """What a set gives. The portable one is compiled for no CPU in particular, and checks every index."""

    @functools.cache
    def run(name):
        scratch = tmp_path_factory.mktemp(name)
        command = [sys.executable, Path(__file__).with_name("engine_outputs.py"), cases[0], scratch / "out"]
        settings = {SETTING: name}
        if name == "portable":
            settings = {
                SETTING: "",
                "NUMBA_CPU_NAME": "generic",
                "NUMBA_BOUNDSCHECK": "1",
                "NUMBA_CACHE_DIR": str(scratch),
            }
        elif name.startswith("like-"):
            command.append(name.removeprefix("like-"))
        elif name.startswith("emulated-"):
            command[0], settings = ARM, {SETTING: ""}
        subprocess.run(command, env=os.environ | settings, check=True)
        got = dict(np.load(scratch / "out.npz"))
        assert got["instructions"] == name.removeprefix("emulated-")
        return got

    return run


@pytest.mark.parametrize("bits", [8, 6])
@pytest.mark.parametrize("name", SETS)
def test_whole_number_sums_are_exact_even_at_the_extremes(outputs, name, bits):
    inputs, weights = operands(bits)
    for rows in range(1, ROWS + 1):
        np.testing.assert_array_equal(outputs(name)[f"products-{bits}"][rows - 1, :rows], inputs[:rows] @ weights.T)


@pytest.mark.parametrize("case", TOLERANCES)
@pytest.mark.parametrize("name", SETS)
def test_a_stream_gives_the_masked_pass_far_past_the_left_context(cases, outputs, name, case):
    """Sets add floats in different orders, which now and then rounds an activation the other way."""
    expected = cases[1][case]
    got, portable = (outputs(each)[case][-1].reshape(expected.shape) for each in (name, "portable"))
    assert relative_error(got, expected) < TOLERANCES[case]
    assert relative_error(got, portable) < min(TOLERANCES[case], 0.03)


@pytest.mark.parametrize(
    ("triple", "cpu", "features", "name", "mnemonic"),
    [
        ("x86_64-unknown-linux-gnu", "cascadelake", "+avx2,+avx512vnni,-avxvnni", "avx512-vnni", "vpdpbusd"),
        ("x86_64-pc-windows-msvc", "alderlake", "+avx2,+avxvnni,-avx512vnni", "avx-vnni", "vpdpbusd"),
        ("x86_64-unknown-linux-gnu", "haswell", "+avx2,-avxvnni", "avx2", "vpmaddubsw"),
        ("x86_64-unknown-linux-gnu", "generic", "", "portable", "pmaddwd"),
        ("arm64-apple-darwin", "apple-m1", "", "neon-dot", "sdot"),
        ("aarch64-unknown-linux-gnu", "cortex-a76", "+neon", "neon-dot", "sdot"),  # a Raspberry Pi 5
        ("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", "neon-dot", "sdot"),  # Graviton 2
        ("aarch64-unknown-linux-gnu", "cortex-a72", "+neon", "portable", "smull"),  # a Raspberry Pi 4
    ],
)
def test_each_cpu_gets_its_set_and_the_product_compiles_for_it(triple, cpu, features, name, mnemonic):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    best = instructions.supported(triple, cpu, features)[0]
    assert best.name == name
    for bits in 8, 6:
        kinds = [*[BYTE.as_pointer()] * 6, ir.IntType(64), INT]
        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), kinds), "panel")
        builder = ir.IRBuilder(function.append_basic_block())
        emit_panel(builder, best, bits, Operands(*function.args[:-1]), function.args[-1])
        builder.ret_void()
        machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features)
        assert mnemonic in machine.emit_assembly(llvm.parse_assembly(str(function.module)))


def test_a_set_that_this_cpu_lacks_is_one_line():
    lacking = next(each.name for each in instructions.ALL if each.name not in NATIVE)
    done = run_firstword("bench", "computer", text=True, env=os.environ | {SETTING: lacking.upper()})
    assert (done.returncode, done.stderr) == (
        1,
        f"error: {SETTING} is {lacking}, and this CPU can run {', '.join(NATIVE)}\n",
    )
