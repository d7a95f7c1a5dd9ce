import pytest
import torch
import transformers
from helpers import noise

from firstword import FirstwordError
from firstword.kws.teachers.classifier import Classifier, load_classifier
from firstword.kws.teachers.encoders import pretrained_encoder

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}


def random_model(family):
    """A small model with random weights, and its feature extractor."""
    torch.manual_seed(0)
    if family == "ast":
        model = transformers.ASTForAudioClassification(transformers.ASTConfig(**SIZES))
        torch.nn.init.normal_(model.base_model.embeddings.position_embeddings)
        return model, transformers.ASTFeatureExtractor()
    if family == "whisper":
        sizes = {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "encoder_ffn_dim": 48}
        config = transformers.WhisperConfig(d_model=32, encoder_layers=2, decoder_layers=1, **sizes)
        return transformers.WhisperForConditionalGeneration(config), transformers.WhisperFeatureExtractor()
    config = transformers.Wav2Vec2Config(conv_dim=[16] * 7, num_conv_pos_embedding_groups=2, **SIZES)
    return transformers.Wav2Vec2ForCTC(config), transformers.Wav2Vec2FeatureExtractor()


def opened(family, folder):
    model, extractor = random_model(family)
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    return model.base_model.eval(), extractor, pretrained_encoder(str(folder)).eval()


def clips(samples, count=2):
    return torch.stack([torch.from_numpy(noise(samples, seed, 0.2 / 30**seed)) for seed in range(count)])


@pytest.mark.parametrize(("family", "steps"), [("ast", 9), ("whisper", 50), ("wav2vec2", 49)])
@torch.no_grad()
def test_features_span_the_clip_alone_and_survive_being_stored(tmp_path, family, steps):
    *_, encoder = opened(family, tmp_path / "hub")
    teacher = Classifier("a", encoder, ["yes", "no"]).eval()
    logits, features = teacher(clips(16000))
    assert features.shape == (2, steps, 32)
    torch.testing.assert_close(encoder(clips(16000)[1:]), features[1:], atol=1e-4, rtol=1e-4)
    assert encoder(clips(300)).shape == (2, 1, 32)

    teacher.save(tmp_path / "teacher")
    assert str(tmp_path) not in (tmp_path / "teacher/keyword-teacher.json").read_text()
    reordered = load_classifier(tmp_path / "teacher", ["no", "yes"])
    torch.testing.assert_close(reordered(clips(16000))[0], logits[:, [0, 1, 3, 2]])
    assert not any(parameter.requires_grad for parameter in reordered.parameters())
    with pytest.raises(FirstwordError, match="knows yes, no, not up"):
        load_classifier(tmp_path / "teacher", ["up"])


@torch.no_grad()
def test_whisper_at_its_full_length_is_transformers_own(tmp_path):
    model, extractor, encoder = opened("whisper", tmp_path)
    audio = clips(480000, 1)
    expected = model.encoder(**extractor(audio.numpy(), sampling_rate=16000, return_tensors="pt")).last_hidden_state
    torch.testing.assert_close(encoder(audio), expected, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_ast_on_a_short_clip_is_transformers_own_with_the_first_positions_of_each_band(tmp_path):
    model, _, encoder = opened("ast", tmp_path)
    short, weights = transformers.ASTModel(transformers.ASTConfig(max_length=98, **SIZES)).eval(), model.state_dict()
    kept = [0, 1, *(2 + 101 * band + step for band in range(12) for step in range(9))]
    short.load_state_dict(
        weights | {"embeddings.position_embeddings": weights["embeddings.position_embeddings"][:, kept]}
    )
    inputs = transformers.ASTFeatureExtractor(max_length=98)(clips(16000).numpy(), 16000, return_tensors="pt")
    expected = short(**inputs).last_hidden_state[:, 2:].view(2, 12, 9, 32).mean(1)
    torch.testing.assert_close(encoder(clips(16000)), expected, atol=1e-4, rtol=1e-4)


def test_another_architecture_is_refused_by_name(tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(FirstwordError, match=r"not an AST, Whisper or wav2vec2 model.*bert"):
        pretrained_encoder(str(tmp_path))
