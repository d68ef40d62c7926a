"""Transformer layers."""

import torch
from torch import Tensor, nn
from torch.nn import functional

NORM_EPSILON = 1e-12  # BERT's


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, dropout: float) -> Tensor:
    """Attention on (rows, heads, length, features), by the fused kernel wherever that is the faster."""
    if query.is_cuda or query.dtype != torch.bfloat16:
        return functional.scaled_dot_product_attention(query, key, value, mask, dropout)
    # In bf16 on a CPU, the fused kernel's backward pass is several times slower than two plain products.
    scores = query @ key.transpose(-1, -2) * query.shape[-1] ** -0.5
    if mask is not None:
        scores = scores.masked_fill(~mask, -torch.inf)
    return functional.dropout(scores.softmax(-1), dropout) @ value


class SelfAttention(nn.Module):
    all_but_keys: Tensor

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.query_key_value = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.register_buffer("all_but_keys", torch.tensor([1.0, 0.0, 1.0]).repeat_interleave(width), persistent=False)

    def forward(self, states: Tensor, visible: Tensor | None) -> Tensor:
        """`states` is (rows, length, width); `visible`, (rows, length), marks the positions that may be read."""
        # The softmax cancels the keys' bias. Its gradient would be mere rounding error, which Adam scales up.
        bias = self.query_key_value.bias * self.all_but_keys
        projected = functional.linear(states, self.query_key_value.weight, bias).unflatten(-1, (3, self.heads, -1))
        query, key, value = (each.transpose(1, 2) for each in projected.unbind(2))
        mask = None if visible is None else visible[:, None, None, :]
        mixed = attend(query, key, value, mask, self.dropout * self.training)
        return self.output(mixed.transpose(1, 2).flatten(2))


class EncoderLayer(nn.Module):
    """BERT's layer. With `pre_norm` each norm comes before its sublayer, which bears a higher learning rate."""

    def __init__(self, width: int, heads: int, feed_forward: int, dropout: float, pre_norm: bool) -> None:
        super().__init__()
        self.pre_norm = pre_norm
        self.attention = SelfAttention(width, heads, dropout)
        self.attention_norm = nn.LayerNorm(width, NORM_EPSILON)
        self.feed_forward = nn.Sequential(nn.Linear(width, feed_forward), nn.GELU(), nn.Linear(feed_forward, width))
        self.feed_forward_norm = nn.LayerNorm(width, NORM_EPSILON)
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: Tensor, visible: Tensor | None) -> Tensor:
        if self.pre_norm:
            states = states + self.dropout(self.attention(self.attention_norm(states), visible))
            return states + self.dropout(self.feed_forward(self.feed_forward_norm(states)))
        states = self.attention_norm(states + self.dropout(self.attention(states, visible)))
        return self.feed_forward_norm(states + self.dropout(self.feed_forward(states)))


def compile_layers(network: nn.Module) -> None:
    """Compile the repeated layer alone: one compilation then serves every layer and every length."""
    for module in network.modules():
        if isinstance(module, EncoderLayer):
            module.compile(dynamic=True)
