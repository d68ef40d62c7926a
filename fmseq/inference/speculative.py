"""Speculative decoding around two generators: one drafts a text cheaply, and the target verifies that text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fmseq.inference.generating import TextGenerator
from fmseq.sampling.candidate import Candidate
from fmseq.sampling.limits import OutputLimits
from fmseq.sampling.settings import HEADS, SOURCE, DecodeSettings, PrefixSearchDecoding, SpeculativeDecoding
from fmseq.sampling.speculative import TargetModel, speculative_search


@dataclass(frozen=True)
class Speculative:
    target: TextGenerator
    drafter: TextGenerator | None
    """None if the source or the target's draft heads give the draft."""
    settings: SpeculativeDecoding

    @classmethod
    def around(cls, target: TextGenerator, settings: DecodeSettings) -> "Speculative | None":
        """Wrap `target`, if the settings ask for speculative decoding."""
        if not (isinstance(settings, SpeculativeDecoding) and settings.draft):
            return None
        return cls(target, None if settings.draft in (SOURCE, HEADS) else target.helper(settings.draft), settings)

    def generate(self, texts: Sequence[str], model: TargetModel, limits: OutputLimits) -> list[Candidate]:
        """Decode one batch, which `model` has encoded. A candidate's passes include the drafter's."""
        tokenizer = self.target.tokenizer
        if not self.drafter:
            tokens: list[list[int]] = [[] for _ in texts]
            if self.settings.draft == SOURCE:
                tokens = tokenizer.encode([tokenizer.clean_source(text) for text in texts], target=True)
            return speculative_search(model, tokens, limits.by_row, self.settings)

        # The draft is handed over as text, so the two tokenizers may differ.
        drafted = self.drafter.chosen(texts, self._cheapest_decode(self.drafter))
        tokens = tokenizer.encode([draft["text"] for draft in drafted], target=True)
        candidates = speculative_search(model, tokens, limits.by_row, self.settings)
        return [
            replace(candidate, passes=candidate.passes + draft["passes"])
            for candidate, draft in zip(candidates, drafted, strict=True)
        ]

    def _cheapest_decode(self, drafter: TextGenerator) -> DecodeSettings:
        values = {
            "candidates": 1,
            "beam": 1,
            "length_penalty": 0,
            "steps": self.settings.draft_steps,
            "iterations": self.settings.draft_steps,
            "precision": self.settings.precision,
            "seed": self.settings.seed,
        }
        if drafter.config.search and issubclass(drafter.settings_class, PrefixSearchDecoding):
            del values["beam"]  # The search takes no pass, and its text is the better draft.
        known = drafter.settings_class.model_fields
        return drafter.decoding({key: value for key, value in values.items() if key in known})
