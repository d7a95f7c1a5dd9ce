"""Turns a teacher's name into a teacher."""

from __future__ import annotations

import re
from pathlib import Path

import torch

from firstword.asr.teachers.base import Teacher
from firstword.asr.teachers.stored import MANIFEST, StoredTeacher
from firstword.asr.teachers.wenet import CONFIG, WenetTeacher
from firstword.files import user_path
from firstword.loading import is_hub_name
from firstword.runtime.errors import FirstwordError
from firstword.training import processes
from firstword.training.precision import bfloat16_is_faster


def open_teacher(name: str | Path) -> Teacher:
    """Load the teacher that `name` stands for, on the training device.

    It is one of ours (its folder, or the run's), a WeNet folder, or a folder or hub name in transformers' format:
    a CTC model, or a Parakeet transducer. MMS's language follows a colon.
    """
    device = processes.state().device
    language = None
    if not user_path(name).exists() and (with_language := re.fullmatch(r"(..+):([a-z]{3}[\w-]*)", str(name))):
        name, language = with_language.groups()
    folder = user_path(name)
    for candidate in folder, folder / "teacher":
        if (candidate / MANIFEST).is_file():
            return StoredTeacher(candidate, device)
    if (folder / CONFIG).is_file():
        return WenetTeacher(folder, device)
    if not is_hub_name(name) and not (folder / "config.json").is_file():
        raise FirstwordError(
            f"{name}: not a teacher; give a folder from `firstword teacher asr`, a WeNet model's folder, "
            "or a transformers CTC model's folder or hub name (owner/name)"
        )
    from firstword.asr.convert.families import transducer_family_of  # transformers takes seconds to import
    from firstword.asr.teachers.pretrained import PretrainedTeacher

    if family := transducer_family_of(str(name)):
        transducer = family(str(name))
        transducer.ready("auto")
        return transducer
    dtype = torch.bfloat16 if bfloat16_is_faster(device.type) else torch.float32
    return PretrainedTeacher(str(name if is_hub_name(name) else folder), device, dtype, language)
