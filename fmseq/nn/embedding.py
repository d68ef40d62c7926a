"""Token embeddings, and the rounding head that shares their matrix."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_LOGITS_PER_CHUNK = 1 << 24


class TiedEmbedding(nn.Module):
    def __init__(self, tokens: int, features: int, is_unit: bool = False) -> None:
        super().__init__()
        self.is_unit = is_unit
        self.weight = nn.Parameter(torch.randn(tokens, features))
        self.bias = nn.Parameter(torch.zeros(tokens))

    @property
    def table(self) -> Tensor:
        return self._scaled(self.weight)

    def forward(self, ids: Tensor) -> Tensor:
        return self._scaled(functional.embedding(ids, self.weight))

    def _scaled(self, vectors: Tensor) -> Tensor:
        """Unit embeddings have a root mean square of 1, like the noise, so they cannot grow to stand out from it."""
        return vectors * vectors.square().mean(-1, keepdim=True).rsqrt() if self.is_unit else vectors

    def logits(self, vectors: Tensor) -> Tensor:
        """The rounding head's logits, always in fp32: they reach the hundreds, where bf16 has steps of 0.5 or more."""
        with torch.autocast(vectors.device.type, enabled=False):
            return functional.linear(vectors, self.table, self.bias)

    def round(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Round vectors, (count, features), to the likeliest tokens and their log-probabilities, each (count,)."""
        best = [self.logits(chunk).log_softmax(-1).max(-1) for chunk in self._chunks(vectors)]
        return torch.cat([each.indices for each in best]), torch.cat([each.values for each in best])

    def nearest(self, vectors: Tensor) -> Tensor:
        """Replace each vector, (count, features), with the nearest embedding by Euclidean distance."""
        with torch.autocast(vectors.device.type, enabled=False):
            table = self.table
            offsets = table.square().sum(-1) / -2
            ids = [functional.linear(chunk, table, offsets).argmax(-1) for chunk in self._chunks(vectors)]
        return self(torch.cat(ids))

    def mean(self, vectors: Tensor) -> Tensor:
        """The mean embedding under the head's distribution for each vector, (count, features)."""
        table = self.table
        return torch.cat([self.logits(chunk).softmax(-1) @ table for chunk in self._chunks(vectors)]).float()

    def _chunks(self, vectors: Tensor) -> tuple[Tensor, ...]:
        return vectors.split(max(1, _LOGITS_PER_CHUNK // len(self.weight)))

    def anisotropy(self) -> float:
        """The mean cosine similarity over all pairs of different tokens, without building the V x V matrix."""
        count = len(self.weight)
        total = functional.normalize(self.weight.detach()).sum(0)
        return (total.square().sum().item() - count) / (count * (count - 1))
