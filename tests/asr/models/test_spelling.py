import torch

from firstword.asr.models.spelling import shared_spelling


def test_a_piece_learns_from_those_spelled_like_it_and_the_head_ends_plain():
    head, frame = torch.nn.Linear(4, 4), torch.ones(4)
    before = head(frame).detach()
    with shared_spelling(head, ["<blk>", "▁cat", "▁cats", "xy"]):
        head(frame)[1].backward()
        torch.optim.SGD(head.parameters(), lr=1).step()
        after = head(frame).detach()
    assert (after != before).tolist() == [False, True, True, False]
    assert set(head.state_dict()) == {"weight", "bias"}
    assert torch.equal(head(frame), after)
