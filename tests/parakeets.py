"""A small random Parakeet, as transformers saves one."""

import tokenizers
import torch
import transformers

from firstword.asr.convert.adapters import adapt
from firstword.asr.convert.families import open_checkpoint
from firstword.asr.convert.merging import arrays_of, converted_network
from firstword.asr.models.parakeet import StreamingParakeet
from firstword.export.parity import probe_audio

TOKENS = ["<unk>", "▁a", "▁b", "▁c", "d", "e", "f", "<pad>"]
TRANSDUCER_TOKENS = ["<unk>", "<pad>", "▁A", "▁b", "▁да", "d", "ж", ".", ",", "cefghijklmnopq", "<blank>"]
MINIATURE = [
    *("streaming.left_context_ms=640", "adapters.rank=4", "data.excerpt_s=2.4", "data.valid_utterances=2"),
    *("train.batch_seconds=5", "train.validations=2", "train.precision=float32"),
]


def save_parakeet(folder, mels=80, seed=0, head="CTC", lively=False, **changes):
    """`head` is CTC, RNNT or TDT. A transducer is always `lively`."""
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 160, "num_hidden_layers": 2}
    encoder = sizes | {"subsampling_conv_channels": 4, "num_mel_bins": mels} | changes
    torch.manual_seed(seed)
    tokens = TOKENS if head == "CTC" else TRANSDUCER_TOKENS
    blank = len(tokens) - 1
    own = {"pad_token_id": blank}
    if head != "CTC":
        own = {"blank_token_id": blank, "pad_token_id": 1, "decoder_hidden_size": 24, "max_symbols_per_step": 3}
    config = getattr(transformers, f"Parakeet{head}Config")(vocab_size=len(tokens), encoder_config=encoder, **own)
    model = getattr(transformers, f"ParakeetFor{head}")(config).eval()
    for name, tensor in model.state_dict().items():  # statistics and biases start plain, which would hide mistakes
        if tensor.is_floating_point():
            tensor.normal_(0, tensor[0].numel() ** -0.5 if tensor.ndim > 1 else 0.1)
            tensor += tensor.ndim == 1 and name.endswith(("weight", "running_var"))
    if lively or head != "CTC":
        enliven(model, mels, blank)
    if head != "CTC":
        model.generation_config.decoder_start_token_id = blank
        model.generation_config.suppress_tokens = list(range(len(tokens), len(model.joint.head.bias)))
    model.save_pretrained(folder)
    transformers.ParakeetFeatureExtractor(feature_size=mels).save_pretrained(folder)
    vocabulary = tokenizers.models.WordLevel({token: index for index, token in enumerate(tokens)}, "<unk>")
    special = {"unk_token": "<unk>", "pad_token": "<pad>"}
    transformers.ParakeetTokenizer(tokenizer_object=tokenizers.Tokenizer(vocabulary), **special).save_pretrained(folder)
    return model


@torch.no_grad()
def enliven(model, mels, blank):
    """Make a random model's choices turn on the audio and any tokens so far, and most of them blanks."""
    inputs = transformers.ParakeetFeatureExtractor(feature_size=mels)(
        probe_audio(1, 64000)[0], sampling_rate=16000, return_tensors="pt"
    )

    def standardise(layer, outputs, size):
        deviation, mean = torch.std_mean(outputs().flatten(0, -2), 0)
        layer.weight *= (size / deviation).view(-1, *[1] * (layer.weight.ndim - 1))
        layer.bias.sub_(mean).mul_(size / deviation)
        return outputs()

    if hasattr(model, "ctc_head"):
        standardise(model.ctc_head, lambda: model(**inputs).logits, 2)
        return
    model.decoder.embedding.weight *= 12
    frames = standardise(model.encoder_projector, lambda: model.get_audio_features(**inputs).pooler_output[0], 1)
    predicted = standardise(
        model.decoder.decoder_projector, lambda: model.decoder(torch.randint(blank, (1, 40)))[0], 0.7
    )
    standardise(model.joint.head, lambda: model.joint(predicted[:, None], frames), 2)
    model.joint.head.bias[blank] += 3.5


@torch.no_grad()
def adapted(folder, chunking, rank=4):
    """A student whose every change is away from zero."""
    network = StreamingParakeet.of(open_checkpoint(str(folder)).network, chunking)
    network.norm.prior.fill_(-5)
    network.norm.weight.fill_(0.3)
    torch.manual_seed(0)
    adapt(network, rank)
    for parameter in network.parameters():
        parameter.normal_(0, 0.3)
    return network.eval()


def streaming(folder, chunking, rank=4):
    """`adapted`, merged."""
    adapters = arrays_of(adapted(folder, chunking, rank))
    return converted_network(open_checkpoint(str(folder)).network, chunking, adapters)


@torch.no_grad()
def masked(network, samples):
    return network(network.features(torch.as_tensor(samples)[None])).frames[0]
