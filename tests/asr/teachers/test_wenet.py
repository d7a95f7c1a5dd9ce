import shutil

import kaldi_native_fbank
import numpy as np
import pytest
import sentencepiece
import torch
from helpers import noise, write_list

import firstword
from firstword import FirstwordError
from firstword.asr.job import AsrJob
from firstword.asr.models.attention import Chunking, lay_out, sinusoids
from firstword.asr.models.network import Network
from firstword.asr.recipe_files import load_recipe
from firstword.asr.student.run import distill
from firstword.asr.student.wenet_start import by_distance, start_from, with_sizes_of
from firstword.asr.teachers.opening import open_teacher
from firstword.asr.teachers.wenet_units import Units
from firstword.data.corpus import read_corpus
from firstword.runtime.networks import NetworkConfig

KINDS = ["causal", "offline"]


@pytest.fixture
def folder(speech, tmp_path):
    return shutil.copytree(speech / "wenet/causal", tmp_path / "model")


@pytest.mark.parametrize("kind", KINDS)
def test_log_probabilities_equal_wenets(speech, kind):
    expected, network = np.load(speech / "wenet" / kind / "expected.npz"), open_teacher(speech / "wenet" / kind).network
    got = network(torch.from_numpy(expected["features"]).to(network.mean.device))
    np.testing.assert_allclose(got.detach().cpu(), expected["log_probs"], atol=1e-4)


def test_it_hears_kaldis_filterbanks_as_wenet_sets_them(folder):
    options, samples, teacher = kaldi_native_fbank.FbankOptions(), noise(9999), open_teacher(folder)
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    kaldi = kaldi_native_fbank.OnlineFbank(options)
    kaldi.accept_waveform(16000, samples * 32768)
    features = torch.tensor(np.array([kaldi.get_frame(index) for index in range(kaldi.num_frames_ready)]))
    expected = teacher.network(features.to(teacher.network.mean.device)).cpu()
    torch.testing.assert_close(teacher.log_probs(samples), expected, atol=1e-3, rtol=0)
    assert len(teacher.log_probs(samples[:0])) == 1


def test_an_older_folder_keeps_its_statistics_apart_and_has_unused_weights(folder):
    expected, weights = open_teacher(folder).log_probs(noise(9999)), torch.load(folder / "final.pt")
    older = {key: value for key, value in weights.items() if "global_cmvn" not in key}
    torch.save(older | {"encoder.encoders.0.concat_linear.weight": torch.ones(1)}, folder / "final.pt")
    torch.testing.assert_close(open_teacher(folder).log_probs(noise(9999)), expected, atol=1e-4, rtol=0)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_what_it_cannot_run_exactly_is_refused_and_no_pickle_runs(folder):
    weights = torch.load(folder / "final.pt")
    for changed, message in [
        (weights | {"encoder.embed.conv.4.weight": torch.ones(1)}, "differs at 'encoder.embed.conv.4.weight'"),
        (weights | {"ctc.ctc_lo.bias": torch.ones(13)}, "do not fit"),
        (weights | {"trap": Trap(folder / "ran")}, "more than tensors"),
    ]:
        torch.save(changed, folder / "final.pt")
        with pytest.raises(FirstwordError, match=message):
            open_teacher(folder)
    assert not (folder / "ran").exists()
    (folder / "train.yaml").write_text("encoder_conf: {activation_type: relu}")
    with pytest.raises(FirstwordError, match="activation_type is relu"):
        open_teacher(folder)


@pytest.mark.parametrize(
    ("units", "text", "expected"),
    [
        ("一 二 A B", "一 二，ab 三", "一 二 A B <unk>"),
        ("▁ 一 a b", "A b 一", "a ▁ b 一"),
        ("▁THE ▁T H E N ▁ 一", "then 一 he", "▁THE N 一 ▁ H E"),
    ],
)
def test_transcripts_are_split_into_units(tmp_path, units, text, expected):
    (tmp_path / "units.txt").write_text(
        "".join(f"{u} {n}\n" for n, u in enumerate(["<blank>", "<unk>", *units.split()]))
    )
    tokenizer = Units(tmp_path)
    assert [tokenizer.tokens[index] for index in tokenizer.encode(text)] == expected.split()


def test_a_sentencepiece_model_in_the_folder_does_the_splitting(corpus, tmp_path):
    texts = [utterance.text.upper() for utterance in read_corpus(corpus, "train")]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_prefix=tmp_path / "bpe", vocab_size=80, model_type="bpe", minloglevel=2
    )
    model = sentencepiece.SentencePieceProcessor(str(tmp_path / "bpe.model"))
    units = ["<blank>", *sorted(map(model.id_to_piece, range(len(model))))]
    (tmp_path / "units.txt").write_text("".join(f"{unit} {index}\n" for index, unit in enumerate(units)))
    for text in *texts, "TONE THEN SEVENTEEN":
        assert [units[index] for index in Units(tmp_path).encode(text.lower())] == model.encode(text, out_type=str)


def test_positions_by_distance_are_the_absolute_ones_for_one_query():
    project = torch.randn(8, 8, generator=torch.Generator().manual_seed(0))
    layout = lay_out(torch.zeros(1, 9, 8), None, None, None)
    ours = (layout.positions @ by_distance(project, 5).T)[layout.offsets[0, 0, 5]]
    torch.testing.assert_close(ours, sinusoids(torch.arange(9), 8) @ project.T)


@pytest.mark.parametrize("kind", KINDS)
def test_a_student_starts_near_its_source(speech, kind):
    source, expected = open_teacher(speech / "wenet" / kind), np.load(speech / "wenet" / kind / "expected.npz")
    recipe, distances = with_sizes_of(source, load_recipe("wenet")), []
    torch.manual_seed(0)
    student = Network(NetworkConfig(classes=12, encoder=recipe.encoder, decoder=recipe.decoder)).eval()
    before = {key: value.clone() for key, value in student.state_dict().items()}
    features = (torch.from_numpy(expected["features"]) - source.network.mean.cpu()) * source.network.scale.cpu()
    for _ in range(2):
        distances.append(np.abs(student(features[None]).log_probs[0].detach().numpy() - expected["log_probs"]).mean())
        start_from(source, source.tokenizer.tokens, Chunking(1, 14), student)
    assert distances[1] < 0.35 * distances[0]
    assert [key for key, value in student.state_dict().items() if value.equal(before[key])] == []


def test_a_wenet_model_teaches_and_starts_a_student_that_exports(speech, corpus, tmp_path):
    lines = [{"wav": str(each.path), "txt": "一二三"} for each in read_corpus(corpus, "train")]
    recipe = load_recipe("wenet", ["train.batch_seconds=8", "train.validations=1", "data.workers=1"], steps=2)
    job = AsrJob.read(recipe, [write_list(tmp_path / "a.list", lines)], None, tmp_path / "run", has_teacher=True)
    distill(job, init=speech / "wenet/offline")
    manifest = firstword.load(tmp_path / "run").manifest
    assert manifest.made["init"].startswith(manifest.made["teacher"]["name"])
    assert (manifest.tokens[3], manifest.network.encoder.kernel, manifest.rescoring) == ("一", 8, True)
