"""A Hugging Face encoder-decoder, such as T5, BART or Marian, fine-tuned."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fmseq.core.files import Json
from fmseq.core.transfers import CPU
from fmseq.data.batches import Tokens
from fmseq.data.vocabulary import Vocabulary
from fmseq.methods.common.autoregressive import Autoregressive
from fmseq.methods.common.base import Candidate, Sources
from fmseq.methods.settings import Seq2SeqSettings
from fmseq.nn import pretrained
from fmseq.nn.cached_decoding import CachedDecoder
from fmseq.nn.noise import Noise
from fmseq.nn.pretrained import SEQ2SEQ, attention_mask, build_network, read_architecture
from fmseq.nn.settings import Architecture
from fmseq.nn.stacks import Encoded
from fmseq.sampling.beam import search
from fmseq.sampling.settings import SpeculativeDecoding


class Seq2Seq(Autoregressive):
    Settings = Seq2SeqSettings
    Decoding = SpeculativeDecoding
    reads_vectors = False

    def __init__(self, settings: Seq2SeqSettings, vocabulary: Vocabulary) -> None:
        architecture = settings.architecture or _t5(settings, vocabulary)
        network = build_network(
            architecture, SEQ2SEQ, settings.dropout, vocabulary.added_ids.stop if vocabulary.added else 0
        )
        config = network.config
        end = architecture.marks[-1]
        super().__init__(settings, replace(vocabulary, start=config.decoder_start_token_id, end=end))
        self.network = network
        self.special_tokens = architecture.marks
        # The model may have more embeddings than its tokenizer has tokens, or lack our reserved ones.
        unused = vocabulary.reserved | {
            config.pad_token_id,
            *self.special_tokens,
            *range(vocabulary.size, config.vocab_size),
        }
        unused -= {end, vocabulary.unknown} if settings.architecture else {end}
        self.special_ids = torch.tensor(sorted(each for each in unused if each < config.vocab_size))
        self.add_heads()

    @classmethod
    def settings_of(cls, folder: Path) -> Json:
        return {"architecture": read_architecture(folder, SEQ2SEQ).model_dump()}

    def start_from(self, folder: Path) -> None:
        original = pretrained.from_pretrained(folder, SEQ2SEQ)
        pretrained.copy_weights(self.network, original)
        pretrained.require_same_outputs(folder, self, lambda: self._logits_and_expected(original))
        pretrained.draw_embeddings(self.network, self.vocabulary.added_ids)

    def extended(self, vocabulary: Vocabulary) -> "Seq2Seq":
        if vocabulary.added == self.vocabulary.added:
            return self
        larger = Seq2Seq(self.settings, vocabulary)
        pretrained.copy_weights(larger, self)
        pretrained.draw_embeddings(larger.network, range(self.vocabulary.added_ids.stop, vocabulary.added_ids.stop))
        return larger

    def _logits_and_expected(self, original: Any) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the teacher-forced and the cached logits, each together with the `original` model's."""
        known = original.config.vocab_size
        tokens = sorted(set(range(known)) - {*self.special_ids.tolist(), self.vocabulary.end})
        sources = pretrained.random_rows(tokens, self.source_limit)
        prefixes = torch.tensor([[self.vocabulary.start, *(4 * source)[:4]] for source in sources])
        encoded = self.encode(Tokens.of(sources, CPU))
        forced = self.teacher_forced(prefixes, encoded)
        decoder = self.cached_decoder(encoded)
        cached = []
        for part in prefixes.split([1, 3, 1], 1):
            cached.append(decoder.states(part))
            decoder.keep(torch.arange(len(sources)))
        for row, source in enumerate(sources):
            ids = torch.tensor([[*self.special_tokens[:-1], *source, self.special_tokens[-1]]])
            expected = original(ids, torch.ones_like(ids), decoder_input_ids=prefixes[row, None]).logits[0]
            yield self.logits(forced[row])[:, :known], expected
            yield self.logits(torch.cat(cached, 1)[row])[:, :known], expected

    def pretrained_part(self) -> nn.Module | None:
        return self.network if self.settings.architecture else None

    @property
    def source_limit(self) -> int:
        return min(super().source_limit, pretrained.positions_of(self.network, "encoder") - 2)

    @property
    def output_capacity(self) -> int:
        return pretrained.positions_of(self.network, "decoder") - 1

    @property
    def output_matrix(self) -> Tensor:
        return self.network.get_output_embeddings().weight

    @property
    def output_scale(self) -> float:
        return (
            self.output_matrix.shape[1] ** -0.5 if getattr(self.network.config, "scale_decoder_outputs", False) else 1
        )

    def logits(self, states: Tensor) -> Tensor:
        logits = super().logits(states * self.output_scale)
        bias = getattr(self.network, "final_logits_bias", None)
        return logits if bias is None else logits + bias[0]

    def encode(self, source: Tokens) -> Encoded:
        source = self.with_special_tokens(source, self.special_tokens)
        mask = attention_mask(self.network, source.visible)
        states = self.network.get_encoder()(input_ids=source.ids, attention_mask=mask).last_hidden_state
        return Encoded(states, source.visible)

    def teacher_forced(self, ids: Tensor, source: Encoded) -> Tensor:
        return _Decoder(self.network, source, has_cache=False).states(ids)

    def cached_decoder(self, source: Encoded) -> CachedDecoder:
        return _Decoder(self.network, source, has_cache=True)

    def generate(self, sources: Sources, settings: SpeculativeDecoding, noise: Noise) -> list[Candidate]:
        decoder = self.cached_decoder(self.encode(sources.tokens))

        def extend(rows: Tensor, parents: Tensor, newest: Tensor) -> Tensor:
            decoder.keep(parents)
            return self.log_probs(decoder.states(newest[:, None])[:, 0])

        start = torch.full_like(sources.tokens.lengths, self.vocabulary.start)
        first = self.log_probs(decoder.states(start[:, None])[:, 0])
        return search(first, extend, self.vocabulary.end, self.output_limits(sources.tokens, settings), settings)


class _Decoder:
    def __init__(self, network: Any, source: Encoded, has_cache: bool) -> None:
        from transformers import DynamicCache, EncoderDecoderCache

        self._decoder = network.get_decoder()
        self._source = source
        self._cached = 0
        self._cache = EncoderDecoderCache(DynamicCache(), DynamicCache()) if has_cache else None

    def states(self, ids: Tensor) -> Tensor:
        self._cached += ids.shape[1]
        return self._decoder(
            input_ids=ids,
            encoder_hidden_states=self._source.states,
            encoder_attention_mask=attention_mask(self._decoder, self._source.visible),
            cache=self._cache,
            use_cache=self._cache is not None,
        )[0]

    def keep(self, rows: Tensor, length: int | None = None) -> None:
        assert self._cache is not None
        if length is not None and length < self._cached:
            self._cache.crop(length - self._cached)
            self._cached = length
        self._cache.reorder_cache(rows)
        self._source = self._source.take(rows)


def _t5(settings: Seq2SeqSettings, vocabulary: Vocabulary) -> Architecture:
    sizes = {"d_model": settings.width, "d_kv": settings.width // settings.heads, "num_heads": settings.heads}
    sizes |= {"num_layers": settings.layers, "d_ff": settings.feed_forward or 4 * settings.width}
    ids = {"decoder_start_token_id": vocabulary.start, "eos_token_id": vocabulary.end, "pad_token_id": vocabulary.pad}
    config = {"model_type": "t5", "vocab_size": vocabulary.size, "dropout_rate": 0.0, "feed_forward_proj": "gelu"}
    return Architecture(config=config | sizes | ids, marks=[vocabulary.end])
