import json
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import safetensors.torch
import torch
import transformers
import transformers.integrations.hub_kernels
from helpers import MINIATURE, noise, write_folder

from firstword import FirstwordError
from firstword.asr.evaluation.scoring import word_errors
from firstword.asr.job import AsrJob
from firstword.asr.models.frontend import frame_count
from firstword.asr.recipe_files import load_recipe
from firstword.asr.student.run import distill
from firstword.asr.teachers.cache import TeacherOutputs
from firstword.asr.teachers.opening import open_teacher
from firstword.asr.teachers.pretrained import load_pretrained
from firstword.asr.teachers.retime import retime, spikes
from firstword.data.corpus import read_corpus
from firstword.data.ctm import read_ctm
from firstword.kws.teachers.encoders import blank_encoder, describe_encoder, pretrained_encoder
from firstword.runtime.asr.text import Speller
from firstword.training import hub_revisions


def save_wav2vec2(folder, architecture=transformers.Wav2Vec2ForCTC):
    """Small and random, with its blank last, and biased to it as a trained model is."""
    folder.mkdir()
    (folder / "vocab.json").write_text(json.dumps({"|": 0, "A": 1, "B": 2, "[UNK]": 3, "[PAD]": 4}))
    special = {"unk_token": "[UNK]", "pad_token": "[PAD]", "bos_token": None, "eos_token": None}
    transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", **special).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    torch.manual_seed(0)
    model = architecture(transformers.Wav2Vec2Config(vocab_size=5, pad_token_id=4, conv_dim=[8] * 7, **sizes))
    if hasattr(model, "lm_head"):
        model.lm_head.bias.data[4] = 0.2
    model.save_pretrained(folder)
    return str(folder)


def test_a_transformers_folder_is_a_teacher_with_its_blank_first(tmp_path):
    teacher = open_teacher(save_wav2vec2(tmp_path / "theirs"))
    assert teacher.tokenizer.tokens == ["<blk>", "▁", "A", "B", "<UNK>"]
    assert teacher.tokenizer.encode("ab, ba!") == [2, 3, 1, 3, 2]
    assert (teacher.name, teacher.frame_samples) == ("theirs", 320)
    assert teacher.log_probs(noise(16000)).mean(0).argmax() == 0
    assert teacher.log_probs(noise(5)).isfinite().all()
    assert open_teacher(tmp_path / "theirs").fingerprint == teacher.fingerprint


@pytest.mark.parametrize("says_so", ["config", "silence"])
def test_a_blank_that_is_not_the_padding_is_found(tmp_path, says_so):
    folder = Path(save_wav2vec2(tmp_path / "theirs"))
    model = transformers.Wav2Vec2ForCTC.from_pretrained(folder)
    if says_so == "config":
        model.config.blank_token_id = 3
    else:
        model.lm_head.bias.data[3] = 9
    model.save_pretrained(folder)
    assert open_teacher(folder).tokenizer.order[0] == 3


def test_a_teacher_of_many_languages_takes_one_after_a_colon(tmp_path, capfd):
    folder = Path(save_wav2vec2(tmp_path / "mms"))
    english = json.loads((folder / "vocab.json").read_text())
    (folder / "vocab.json").write_text(
        json.dumps({"eng": english, "fra": {"|": 0, "é": 1, "à": 2, "[UNK]": 3, "[PAD]": 4}})
    )
    special = {"unk_token": "[UNK]", "pad_token": "[PAD]", "bos_token": None, "eos_token": None}
    transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", target_lang="eng", **special).save_pretrained(folder)
    config = transformers.AutoConfig.from_pretrained(folder, adapter_attn_dim=4, do_stable_layer_norm=True)
    (model := transformers.Wav2Vec2ForCTC(config)).save_pretrained(folder)
    french = {name: tensor.detach() + 0.01 for name, tensor in model._get_adapters().items()}
    safetensors.torch.save_file(french, folder / "adapter.fra.safetensors")
    usual, asked = open_teacher(str(folder)), open_teacher(f"{folder}:fra")
    assert capfd.readouterr().err.count("has many languages, and is in eng") == 1
    assert (usual.tokenizer.tokens[2], asked.tokenizer.tokens[2], asked.name) == ("A", "é", "mms:fra")
    assert not torch.equal(usual.log_probs(noise(8000)), asked.log_probs(noise(8000)))


def test_a_run_keeps_the_revision_of_its_teacher(tmp_path, monkeypatch):
    monkeypatch.setattr(hub_revisions, "_revisions", {})
    hub_revisions.remember("maker/model", SimpleNamespace(_commit_hash="abc"))
    hub_revisions.store(tmp_path)
    hub_revisions._revisions.clear()
    hub_revisions.recall(tmp_path)
    monkeypatch.setattr(transformers.AutoModelForCTC, "from_pretrained", load := Mock(side_effect=OSError))
    with pytest.raises(FirstwordError):
        load_pretrained("maker/model")
    assert load.call_args.kwargs["revision"] == "abc"


def test_a_model_with_no_ctc_head_is_refused(tmp_path):
    with pytest.raises(FirstwordError, match="no trained CTC head"):
        open_teacher(save_wav2vec2(tmp_path / "encoder", transformers.Wav2Vec2Model))


def test_no_code_that_a_teacher_names_is_run(tmp_path, monkeypatch):
    folder, asked = Path(save_wav2vec2(tmp_path / "theirs")), []
    expected = open_teacher(folder).fingerprint
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    named = {"auto_map": {"AutoModelForCTC": "own.Model", "AutoModel": "own.Model"}, "attn_implementation": "a/kernel"}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | named))
    monkeypatch.setattr(transformers.integrations.hub_kernels, "get_kernel", lambda *names, **_: asked.append(names))
    assert open_teacher(folder).fingerprint == expected
    description = describe_encoder(pretrained_encoder(str(folder)))
    assert blank_encoder(description | {"config": description["config"] | named}).width > 0
    assert (asked, (tmp_path / "ran").exists()) == ([], False)


def test_a_student_is_distilled_from_audio_alone(tmp_path):
    audio = write_folder(tmp_path / "audio", transcripts=False)
    job = AsrJob.read(
        load_recipe("tiny", [*MINIATURE, "decoder.blocks=0"], steps=4), [audio], None, tmp_path / "run", True
    )
    results = distill(job, save_wav2vec2(tmp_path / "theirs"))
    assert results.model.manifest.tokens == ["<blk>", "▁", "a", "b", "<UNK>"]
    assert (results.text_source, results.teacher) == ("teacher", None)
    assert "the teacher&#39;s output (no transcripts)" in (tmp_path / "run" / "report.html").read_text()


@pytest.mark.parametrize(("name", "frame_ms"), [("facebook/wav2vec2-base-960h", 20), ("nvidia/parakeet-ctc-0.6b", 80)])
def test_a_hub_teacher_retimed_to_40_ms_spells_real_speech_on_time(speech, tmp_path, name, frame_ms):
    teacher, ends = open_teacher(name), read_ctm(speech / "alignments" / "dev-clean-2.ctm")
    assert teacher.frame_samples == 16 * frame_ms
    outputs, speller = TeacherOutputs(teacher, tmp_path / "cache"), Speller(teacher.tokenizer.tokens)
    utterances = [u for u in read_corpus(speech / "LibriSpeech", "dev") if u.id in ends][::150]
    texts = []
    for utterance in utterances:
        best = outputs(clip := utterance.load()).best()
        tokens, frames, _ = spikes(best[retime(best, teacher.frame_samples, 640, frame_count(len(clip.samples)))])
        assert tokens.tolist() == spikes(best)[0].tolist()
        assert frames[speller.words(tokens)[-1][2]] * 0.04 == pytest.approx(ends[utterance.id][-1].end_s, abs=0.6)
        assert speller.text(teacher.tokenizer.encode(utterance.text)).upper() == utterance.text
        texts.append(speller.text(tokens))
    assert word_errors([utterance.text for utterance in utterances], texts).rate < 0.1
