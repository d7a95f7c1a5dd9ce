import torch
import torch.nn.functional as F

from firstword.losses import peak_first


def test_each_frame_is_pulled_toward_the_next_and_padding_takes_no_part():
    logits = torch.randn(2, 4, 5, generator=torch.Generator().manual_seed(0), requires_grad=True)
    loss = peak_first(logits.log_softmax(2), torch.tensor([4, 2]), temperature=2)
    soft = (logits / 2).log_softmax(2)
    pairs = [(0, 0), (0, 1), (0, 2), (1, 0)]
    by_hand = sum(F.kl_div(soft[b, t], soft[b, t + 1], reduction="sum", log_target=True) for b, t in pairs) / 6
    torch.testing.assert_close(loss, by_hand)
    loss.backward()
    assert logits.grad.any(2).nonzero().tolist() == list(map(list, pairs))
