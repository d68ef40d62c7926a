import math
from unittest.mock import patch

import pytest
import torch

from helpers import batch_of, context_of, generated, small_method

ROWS = 4000


def test_a_network_that_guesses_costs_the_log_of_the_vocabulary():
    method = small_method("mdlm")
    with patch.object(method, "_logits", lambda ids, *_: torch.zeros(*ids.shape, 30)):
        loss = method.loss(batch_of([([7], [8, 9])] * ROWS), context_of(range(ROWS)))["tokens"]
    assert loss.mean().item() == pytest.approx(math.log(30), rel=0.04)


@pytest.mark.parametrize("order", ["random", "confidence"])
def test_the_masks_follow_the_linear_schedule_and_tokens_their_probabilities(order):
    method, masked = small_method("mdlm"), []
    probabilities = torch.zeros(30).index_put((torch.tensor([8, 9]),), torch.tensor([0.25, 0.75]))

    def logits(ids, *_):
        masked.append((ids == method.vocabulary.mask).float().mean().item())
        return probabilities.log().expand(*ids.shape, 30)

    with patch.object(method, "_logits", logits):
        tokens = [x for each in generated(method, [[7]], candidates=500, steps=5, order=order) for x in each.output]
    assert masked == pytest.approx([1, 0.8, 0.6, 0.4, 0.2], abs=0.02)
    assert (len(tokens), set(tokens)) == (5000, {8, 9})
    assert tokens.count(8) / 5000 == pytest.approx(0.25, abs=0.02)
