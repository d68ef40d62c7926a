"""One pass that keeps, drops and writes: CTC with KEEP labels over an encoder (Zhang et al. 2023).

Each source token has several frames. Any frame is blank or writes a token. The first may instead keep its own token,
as it is or with its capital or leading space changed. A token that no frame keeps is dropped.
A second pass over its own output did worse on validation.
"""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fmseq.core.files import Json
from fmseq.core.transfers import CPU, Packing
from fmseq.data.batches import Batch, Tokens, first_occurrences
from fmseq.data.verbatim import LARGEST_ID, STYLES
from fmseq.data.vocabulary import Vocabulary
from fmseq.methods.common import alignments
from fmseq.methods.common.base import Candidate, Context, Sources
from fmseq.methods.common.tokenwise import Tokenwise
from fmseq.methods.settings import MOST_FRAMES, EditorSettings
from fmseq.nn import pretrained
from fmseq.nn.noise import Noise
from fmseq.nn.pretrained import ENCODER, attention_mask, build_network, read_architecture
from fmseq.nn.sampled_softmax import IMPOSSIBLE
from fmseq.nn.stacks import Encoder, add_positions
from fmseq.sampling import ctc
from fmseq.sampling.editing import BLANK, CHANGES, KEEP, LABELS_TRIED, UNWRITABLE, WRITTEN, Editing, kept, writable
from fmseq.sampling.insertions import frames_for
from fmseq.sampling.language_model import in_force
from fmseq.sampling.prefix_search import Lattice
from fmseq.sampling.settings import EditorDecoding

log = logging.getLogger(__name__)

FRAME_WIDTH = 128
# A token is told which of this many neighbours on each side equal it, which a small encoder is slow to learn.
NEIGHBOURS = 8
# The initial log-odds with which a frame leaves the source as it is.
INITIAL_LOG_ODDS = 3.0


class Editor(Tokenwise):
    Settings = EditorSettings
    Decoding = EditorDecoding
    reads_vectors = False
    copies_characters = True
    settings: EditorSettings
    written: Tensor

    def __init__(self, settings: EditorSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        if settings.architecture:
            self.encoder = build_network(settings.architecture, ENCODER, settings.dropout)
            self.encoder.pooler = None
            # Frozen, so that words outside the training set stay comparable to those in it.
            self.embedding = self.encoder.get_input_embeddings().requires_grad_(False)
            self.special_tokens = settings.architecture.marks
            width = self.encoder.config.hidden_size
        else:
            self.encoder = Encoder(settings)
            self.embedding = nn.Embedding(vocabulary.size, settings.width)
            self.special_tokens = [vocabulary.start, vocabulary.end]
            width = settings.width
        self.styles = nn.Parameter(torch.zeros(STYLES, self.embedding.embedding_dim))
        self.repeats = nn.Parameter(torch.zeros(2 * NEIGHBOURS + 1, self.embedding.embedding_dim))

        written = writable(vocabulary)
        self._editing = Editing(vocabulary, settings.frames, self.special_tokens)
        self.register_buffer("written", torch.tensor(written), persistent=False)
        inner = min(width, FRAME_WIDTH)
        self.split = nn.Linear(width, settings.frames * inner)
        self.norm = nn.LayerNorm(inner)
        self.labels = nn.Parameter(0.02 * torch.randn(WRITTEN + len(written), inner))
        self.bias = nn.Parameter(torch.zeros(WRITTEN + len(written)))

    @classmethod
    def settings_of(cls, folder: Path) -> Json:
        return {"architecture": read_architecture(folder, ENCODER).model_dump()}

    @classmethod
    def settings_for(cls, settings: EditorSettings, batches: Iterable[Batch], vocabulary: Vocabulary) -> Json:
        def texts(tokens: Tokens) -> list[tuple[int, ...]]:
            plain = Tokens(_without_style(tokens.ids, vocabulary), tokens.lengths)
            return [tuple(ids[: settings.max_length]) for ids in plain.tolist()]

        pairs = (pair for batch in batches for pair in zip(texts(batch.source), texts(batch.target), strict=True))
        frames = min(frames_for(pairs), MOST_FRAMES)
        return {"frames": frames} if frames > settings.frames else {}

    def start_from(self, folder: Path) -> None:
        original = pretrained.from_pretrained(folder, ENCODER)
        pretrained.copy_weights(self.encoder, original)
        pretrained.require_same_outputs(folder, self, lambda: self._states_and_expected(original))

    def _states_and_expected(self, original: Any) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each row's encoder states together with the `original` model's."""
        special = {*self.special_tokens, *self.vocabulary.reserved, self.embedding.padding_idx}
        tokens = sorted(set(range(min(self.vocabulary.size, self.embedding.num_embeddings))) - special)
        rows = pretrained.random_rows(tokens, self.source_limit)
        source = self.with_special_tokens(Tokens.of(rows, CPU), self.special_tokens)
        for states, ids in zip(self._states(source), source.tolist(), strict=True):
            yield states[: len(ids)], original(input_ids=torch.tensor([ids])).last_hidden_state[0]

    def extended(self, vocabulary: Vocabulary) -> "Editor":
        """A new piece starts as unlikely as the rarest old one, so the model writes what it wrote before."""
        if vocabulary.written == self.vocabulary.written:
            return self
        larger = type(self)(self.settings, vocabulary)
        rows = torch.cat([torch.arange(WRITTEN), larger._label_of(self.written)])
        weights = self.state_dict()
        labels = larger.labels.detach().index_copy(0, rows, weights["labels"])
        bias = torch.full_like(larger.bias, float(weights["bias"].min())).index_copy(0, rows, weights["bias"])
        larger.load_state_dict(weights | {"labels": labels, "bias": bias})
        return larger

    def pretrained_part(self) -> nn.Module | None:
        return self.encoder if self.settings.architecture else None

    @property
    def source_limit(self) -> int:
        if not self.settings.architecture:
            return super().source_limit
        return min(super().source_limit, pretrained.positions_of(self.encoder, "encoder") - 4)  # RoBERTa's begin at 2.

    @torch.no_grad()
    def fit_tokens(self, batches: Iterable[Batch]) -> None:
        counts = torch.full_like(self.bias, 0.1)
        dropped = 0
        for batch in batches:
            source = self.with_special_tokens(batch.source, self.special_tokens)
            target = self.truncate(batch.target)
            is_new = ((target.ids[..., None] != source.ids[:, None]).all(-1)) & target.visible
            counts += self._label_of(target.ids[is_new]).bincount(minlength=len(counts))
            dropped += int((~self._fits(source, target)).sum())
        self.bias.copy_(functional.normalize(counts, 1, 0).log())
        self.bias[:UNWRITABLE] = torch.tensor([INITIAL_LOG_ODDS, 2 * INITIAL_LOG_ODDS] + [0] * (len(CHANGES) - 1))
        if dropped:
            log.warning(
                "editor: %d training targets need more frames than model.frames gives, and are dropped", dropped
            )

    def positions(self, source_lengths: np.ndarray, target_lengths: np.ndarray | None = None) -> np.ndarray:
        return (source_lengths.clip(max=self.source_limit) + 2) * self.settings.frames

    def loss(self, batch: Batch, context: Context) -> dict[str, Tensor]:
        """A frame emits a target's token by writing it or by keeping it, and the two probabilities add."""
        source = self.with_special_tokens(batch.source, self.special_tokens)
        target = self.truncate(batch.target)
        packing = Packing.of(source.host.visible, source.device)
        fits = self._fits(source, target)
        log_probs = self.logits(source, packing.pack).log_softmax(-1)
        wanted = packing.pack(target.ids[:, None].expand(-1, source.ids.shape[1], -1))
        label = self._label_of(wanted)[:, None]
        writing = log_probs.gather(2, label.expand(-1, self.settings.frames, -1))
        # All unwritable tokens share one label's probability. Undivided, writing would beat keeping them.
        writing = writing - math.log(LARGEST_ID) * (label == UNWRITABLE)
        is_kept = self._kept(packing.pack(source.ids))[..., None] == wanted[:, None]
        keeping = log_probs[:, 0, KEEP:UNWRITABLE, None].where(is_kept, IMPOSSIBLE).logsumexp(1)
        emitted = torch.cat([writing[:, :1].logaddexp(keeping[:, None]), writing[:, 1:]], 1)
        classes = packing.unpack(torch.cat([log_probs[..., :KEEP], emitted], -1)).flatten(1, 2)
        # A token that a target has twice is one class, so that CTC asks for a blank between the two.
        labels = Tokens(1 + first_occurrences(target.ids), target.lengths * fits)
        costs = alignments.forward_backward(classes, source.lengths * self.settings.frames, labels)
        return {"alignment": self.per_token(costs * fits)}

    def generate(self, sources: Sources, settings: EditorDecoding, noise: Noise) -> list[Candidate]:
        if language_model := in_force(self.language_model, settings.lm_weight, settings.token_bonus):
            return ctc.search(self.lattices(sources, settings), language_model, settings)
        source, packing, log_probs = self._predict(sources, settings)
        by_frame = packing.unpack(log_probs).flatten(1, 2) if settings.candidates > 1 else None
        return self._editing.candidates(source, _top(log_probs, packing), by_frame, noise.keys, settings.beam)

    def lattices(self, sources: Sources, settings: EditorDecoding) -> list[Lattice]:
        source, packing, log_probs = self._predict(sources, settings)
        return self._editing.lattices(source, _top(log_probs, packing), settings.beam)

    def _predict(self, sources: Sources, settings: EditorDecoding) -> tuple[list[list[int]], Packing, Tensor]:
        """The sources with their special tokens, the packing of those tokens, and their frames' log-probabilities."""
        source = self.with_special_tokens(sources.tokens, self.special_tokens)
        packing = Packing.of(source.host.visible, source.device)
        logits = self.logits(source, packing.pack)
        logits[..., BLANK] -= settings.blank_penalty
        logits[..., KEEP] += settings.keep_bonus
        return source.tolist(), packing, (logits + self.unwritable()).log_softmax(-1)

    def unwritable(self) -> Tensor:
        """What to add to the logits, so that no label without a text is chosen."""
        label = torch.arange(len(self.bias), device=self.bias.device)
        return IMPOSSIBLE * ((label >= UNWRITABLE) & (label < WRITTEN + (self.vocabulary.written is not None)))

    def _fits(self, source: Tokens, target: Tokens) -> Tensor:
        return alignments.min_frames(target) <= source.lengths * self.settings.frames

    def _kept(self, ids: Tensor) -> Tensor:
        """The id that each KEEP label makes of a source's token: (...) -> (..., changes)."""
        return torch.stack([kept(ids, change, self.vocabulary) for change in CHANGES], -1)

    def _label_of(self, ids: Tensor) -> Tensor:
        index = torch.searchsorted(self.written, ids.contiguous()).clamp(max=len(self.written) - 1)
        return (WRITTEN + index).where(self.written[index] == ids, UNWRITABLE)

    def _embedded(self, source: Tokens) -> Tensor:
        size = self.vocabulary.size
        styles = source.ids // size % STYLES
        plain = _without_style(source.ids, self.vocabulary).where(source.visible, -1)
        positions, offsets = (torch.arange(count, device=plain.device) for count in (plain.shape[1], len(self.repeats)))
        around = functional.pad(plain, (NEIGHBOURS, NEIGHBOURS), value=-1)[:, positions[:, None] + offsets]
        repeats = (around == plain[..., None]).to(self.repeats.dtype) @ self.repeats
        return self.embedding(source.ids % size) + functional.embedding(styles, self.styles) + repeats

    def _states(self, source: Tokens) -> Tensor:
        inputs = self._embedded(source)
        if not self.settings.architecture:
            return self.encoder(add_positions(inputs), source.visible).states
        mask = attention_mask(self.encoder, source.visible)
        return self.encoder(inputs_embeds=inputs, attention_mask=mask).last_hidden_state

    def logits(self, source: Tokens, pack: Callable[[Tensor], Tensor]) -> Tensor:
        """The logits at the packed source tokens, special ones included: (tokens, frames, labels)."""
        states = self._states(source)
        visible = source.visible
        frames = self.norm(functional.gelu(self.split(pack(states))).unflatten(-1, (self.settings.frames, -1)))
        logits = functional.linear(frames, self.labels, self.bias).float()

        position = torch.arange(visible.shape[1], device=visible.device)
        is_special = (position < len(self.special_tokens) - 1) | (position == source.lengths[:, None] - 1)
        cannot_keep = pack(is_special)[..., None] | (torch.arange(self.settings.frames, device=visible.device) > 0)
        label = torch.arange(len(self.bias), device=visible.device)
        return logits + IMPOSSIBLE * cannot_keep[..., None] * ((label >= KEEP) & (label < UNWRITABLE))


def _top(log_probs: Tensor, packing: Packing) -> tuple[Tensor, Tensor]:
    """The best labels' log-probabilities and the labels, each (sources, frames, tried)."""
    scores, labels = (packing.unpack(values).flatten(1, 2) for values in log_probs.topk(LABELS_TRIED, -1))
    return scores, labels


def _without_style(ids: Tensor, vocabulary: Vocabulary) -> Tensor:
    """The ids without their capital and their leading space, which a KEEP can change."""
    return ids - vocabulary.size * (ids // vocabulary.size % STYLES)
