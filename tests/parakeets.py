"""A small random Parakeet, as transformers saves one."""

import tokenizers
import torch
import transformers

from firstword.asr.convert.adapters import adapt, merge
from firstword.asr.convert.families.parakeet import ParakeetTeacher
from firstword.asr.models.parakeet import StreamingParakeet

TOKENS = ["<unk>", "▁a", "▁b", "▁c", "d", "e", "f", "<pad>"]
MINIATURE = [
    *("streaming.left_context_ms=640", "adapters.rank=4", "data.excerpt_s=2.4", "data.valid_utterances=2"),
    *("train.batch_seconds=5", "train.validations=2", "train.precision=float32"),
]


def save_parakeet(folder, mels=80, seed=0, **changes):
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 160, "num_hidden_layers": 2}
    encoder = sizes | {"subsampling_conv_channels": 4, "num_mel_bins": mels} | changes
    torch.manual_seed(seed)
    config = transformers.ParakeetCTCConfig(
        vocab_size=len(TOKENS), pad_token_id=len(TOKENS) - 1, encoder_config=encoder
    )
    model = transformers.ParakeetForCTC(config).eval()
    for name, tensor in model.state_dict().items():  # statistics and biases start plain, which would hide mistakes
        if tensor.is_floating_point():
            tensor.normal_(0, tensor[0].numel() ** -0.5 if tensor.ndim > 1 else 0.1)
            tensor += tensor.ndim == 1 and name.endswith(("weight", "running_var"))
    model.save_pretrained(folder)
    transformers.ParakeetFeatureExtractor(feature_size=mels).save_pretrained(folder)
    vocabulary = tokenizers.models.WordLevel({token: index for index, token in enumerate(TOKENS)}, "<unk>")
    special = {"unk_token": "<unk>", "pad_token": "<pad>"}
    transformers.ParakeetTokenizer(tokenizer_object=tokenizers.Tokenizer(vocabulary), **special).save_pretrained(folder)
    return model


@torch.no_grad()
def adapted(folder, chunking, rank=4):
    """A student whose every change is away from zero."""
    network = StreamingParakeet.of(ParakeetTeacher(str(folder)).network, chunking)
    network.norm.prior.fill_(-5)
    network.norm.weight.fill_(0.3)
    torch.manual_seed(0)
    adapt(network, rank)
    for parameter in network.parameters():
        parameter.normal_(0, 0.3)
    return network.eval()


def streaming(folder, chunking):
    merge(network := adapted(folder, chunking))
    return network


@torch.no_grad()
def masked(network, samples):
    return network(network.features(torch.as_tensor(samples)[None])).log_probs[0]
