"""What `fmseq.load` returns, whichever runtime is behind it: from a user's texts to outputs."""

import itertools
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, cast

from pydantic import Field, StrictInt

from fmseq.core.errors import UserError
from fmseq.core.files import Json
from fmseq.core.settings import Fraction, Strict, merge, validate
from fmseq.core.text_files import MAX_TEXT, is_text
from fmseq.data.tokenizers import Tokenizer
from fmseq.inference.details import ALTERNATIVES, Details, Posterior, joined_details
from fmseq.inference.documents import Document, documents_of
from fmseq.inference.export_folder import ExportConfig
from fmseq.inference.streaming import LINES_AT_ONCE
from fmseq.metrics.mbr import select
from fmseq.metrics.outputs import TextCandidate
from fmseq.sampling.candidate import Candidate
from fmseq.sampling.settings import MOST_CANDIDATES, DecodeSettings

if TYPE_CHECKING:  # It needs safetensors, which the runtime's wheel lacks.
    from fmseq.inference.model_folder import ModelConfig

log = logging.getLogger(__name__)

MOST_SYMBOLS_NAMED = 10
MOST_DECODES_KEPT = 100


class Scored(NamedTuple):
    text: str
    score: float | None
    """A log-probability, as the method defines it. It ranks one source's texts."""


class Options(Strict):
    """What a caller may ask for beside a decode's settings."""

    n_best: Annotated[StrictInt, Field(ge=1, le=MOST_CANDIDATES)] | None = None
    details: bool = False
    min_confidence: Fraction = 0.0
    truncate: bool = False


@dataclass(frozen=True)
class Place:
    """How a message names a text: by its number, counted from `first`."""

    name: str
    first: int

    def __call__(self, index: int) -> str:
        return f"{self.name} {self.first + index}"

    def after(self, count: int) -> "Place":
        return Place(self.name, self.first + count)


class TextGenerator(ABC):
    """A model that is ready to write. `generate` and `stream` are public, and several threads may call them at once."""

    note_on_limit = ""
    """A remedy that is appended to the warning about a truncated output."""

    def __init__(self, tokenizer: Tokenizer, source_limit: int | None, settings_class: type[DecodeSettings]) -> None:
        """A `source_limit` of None is for a model that reads no tokens."""
        self.tokenizer = tokenizer
        self.settings_class = settings_class
        self._source_limit = source_limit
        self._has_warned_of_symbols = False
        self._decodes: dict[str, DecodeSettings] = {}
        self._last_encoded: tuple[list[str], list[list[int]]] = [], []

    @property
    @abstractmethod
    def config(self) -> "ModelConfig | ExportConfig":
        """The folder's config, which holds the default decode and the metric by which MBR chooses."""

    @abstractmethod
    def decode(self, texts: Sequence[str], settings: DecodeSettings, needs_scores: bool) -> list[list[TextCandidate]]:
        """The model's own candidates for each text, which it reads as it is. No reference comes this far."""

    @abstractmethod
    def helper(self, name: str) -> "TextGenerator":
        """The model that a decode names under `draft` or `rescore`."""

    def generate(self, texts: Iterable[str], **settings: Any) -> list[Any]:
        """One output for each text. A blank text gets an empty one.

        `settings` are those of a decode in the config, such as `steps`, `beam`, `candidates` and `seed`, and these:

        - `details=True` gives each output's `text`, `confidence`, `words`, `edits` and `flags`.
        - `min_confidence` makes an editing model leave the source as it is wherever it is less sure of an edit.
        - `n_best` gives a list of up to so many different outputs, each with its `text` and `score`, the best first.
        - `truncate=True` cuts a text that is too long and cannot be split. Otherwise such a text is refused.
        """
        texts = list(_checked(texts, "generate"))
        options, values = self.options_in(settings)
        batches = list(_batched(texts, LINES_AT_ONCE))
        if len(texts) > 1 and not options.truncate and not self._splits:  # No work is done for a call that must fail.
            for number, batch in enumerate(batches):
                self._refuse_long_text(self.documents(batch), Place("item", number * LINES_AT_ONCE))
        return list(itertools.chain.from_iterable(self.answers(batches, options, values, Place("item", 0))))

    def stream(self, texts: Iterable[str], batch_size: int = 32, **settings: Any) -> Iterator[Any]:
        """Yield what `generate` gives, while reading only `batch_size` texts ahead."""
        if type(batch_size) is not int or batch_size < 1:
            raise UserError(f"batch_size: expected a whole number above 0 (got {batch_size!r})")
        options, values = self.options_in(settings)
        batches = _batched(_checked(texts, "stream"), batch_size)
        return itertools.chain.from_iterable(self.answers(batches, options, values, Place("item", 0)))

    def options_in(self, settings: Json) -> tuple[Options, Json]:
        """Part a caller's keywords into options and decode settings. A user's method may take an option's name."""
        names = Options.model_fields.keys() - self.settings_class.model_fields.keys()
        given = {name: value for name, value in settings.items() if name in names}
        options = validate(Options, given, "generate") if given else _NO_OPTIONS
        if options.n_best and (options.details or options.min_confidence):
            raise UserError("generate: n_best goes with neither details nor min_confidence")
        profile = self.tokenizer.profile
        if options.min_confidence and not (self.config.method == "editor" or (profile and profile.mostly_copies)):
            raise UserError("min_confidence: needs an editing model, whose outputs are mostly their sources")
        return options, {name: value for name, value in settings.items() if name not in names}

    def answers(
        self, batches: Iterable[list[str]], options: Options, values: Json, place: Place
    ) -> Iterator[list[Any]]:
        """The outputs, a batch at a time. The texts before one that is refused are still answered."""
        self.decoding(values)  # A wrong setting is refused before any input is read.
        for batch in batches:
            documents = self.documents(batch)
            is_refused = [document.is_truncated and not options.truncate for document in documents]
            accepted = documents[: [*is_refused, True].index(True)]
            self.warn_about(accepted, place)
            yield self._answer(accepted, options, values, place)
            if any(is_refused):
                self._refuse_long_text(documents, place)
            place = place.after(len(batch))

    def _answer(self, documents: list[Document], options: Options, values: Json, place: Place) -> list[Any]:
        rows = [row for row, document in enumerate(documents) if document.text.strip()]
        filled = [documents[row] for row in rows]
        blank: Any
        outputs: list[Any]
        if options.n_best:
            ranked = self._n_best(filled, values, options.n_best)
            chosen = [candidates[0] for candidates in ranked]
            outputs = [[Scored(each["text"], each["score"]) for each in candidates] for candidates in ranked]
            blank = [Scored("", None)]
        elif options.details or options.min_confidence:
            chosen, details = self._details(filled, values, options.min_confidence)
            outputs = details if options.details else [each.text for each in details]
            blank = Details("", 1.0) if options.details else ""
        else:
            chosen = self._chosen(filled, self.decoding(values))
            outputs = [candidate["text"] for candidate in chosen]
            blank = ""
        if truncated := [row for row, candidate in zip(rows, chosen, strict=True) if "truncated" in candidate]:
            log.warning(
                "%d of %d outputs reached their limit of tokens (max_new_tokens), and may be cut; the first is %s%s",
                len(truncated),
                len(documents),
                place(truncated[0]),
                self.note_on_limit,
            )
        by_row = dict(zip(rows, outputs, strict=True))
        return [by_row.get(row, blank) for row in range(len(documents))]

    def decoding(self, values: Json) -> DecodeSettings:
        """The default decode with `values` over it. It is cached, as validation costs a tenth of a small pass.

        A solver is looked up again at each call, because a notebook outlives edits to its code.
        """
        key = repr((self.config.decode, values))
        settings = self._decodes.get(key)
        if settings is None or "solver" in values:
            if "solver" in values and "solver" not in self.settings_class.model_fields:
                raise UserError(
                    f"solver: this model's method, {self.config.method}, follows no continuous flow. "
                    "A task trains a model that takes a solver if it has `baselines: [fmseq]`"
                )
            if len(self._decodes) > MOST_DECODES_KEPT:
                self._decodes = {}
            merged = merge(self.config.decode, self.settings_class.implied_by(values), values)
            settings = self._decodes[key] = validate(self.settings_class, merged, "decode settings")
        return settings

    def documents(self, texts: Sequence[str]) -> list[Document]:
        documents = documents_of([text[:MAX_TEXT] for text in texts], self.tokenizer, self._source_limit, self.encode)
        return [
            Document(document.text, document.parts, True) if len(text) > MAX_TEXT else document
            for text, document in zip(texts, documents, strict=True)
        ]

    def candidates(self, texts: Sequence[str], settings: DecodeSettings) -> list[list[TextCandidate]]:
        """Each text's candidates. A text that is too long and cannot be split is truncated."""
        return self._candidates(self.documents(texts), settings)

    def chosen(self, texts: Sequence[str], settings: DecodeSettings) -> list[TextCandidate]:
        """The candidate that becomes each text's output."""
        return self._chosen(self.documents(texts), settings)

    def outputs(self, texts: Sequence[str], settings: DecodeSettings) -> list[str]:
        return [candidate["text"] for candidate in self.chosen(texts, settings)]

    def choice(self, candidates: list[TextCandidate], settings: DecodeSettings) -> TextCandidate:
        if len(candidates) == 1:
            return candidates[0]
        texts = [candidate["text"] for candidate in candidates]
        scores = [candidate["score"] for candidate in candidates]
        text = select(texts, scores, settings.select, self.config.metric, self.config.metric_set)
        return candidates[texts.index(text)]

    def _by_part(
        self, documents: list[Document], settings: DecodeSettings, needs_scores: bool = True
    ) -> list[list[list[TextCandidate]]]:
        """The candidates for each part of each document, with the source's copied spans in them."""
        sources = [part.masked.text for document in documents for part in document.parts if part.needs_the_model]
        decoded = iter(self.decode(sources, settings, needs_scores) if sources else [])
        results = []
        for document in documents:
            by_part = []
            for part in document.parts:
                if part.needs_the_model:
                    candidates = next(decoded)
                else:
                    candidates = [
                        TextCandidate(text="", score=0, passes=0, sequential=0) for _ in range(settings.candidates)
                    ]
                for candidate in candidates:
                    candidate["text"] = part.masked.restored(candidate["text"])
                by_part.append(candidates)
            results.append(by_part)
        return results

    def _candidates(self, documents: list[Document], settings: DecodeSettings) -> list[list[TextCandidate]]:
        return [
            [document.joined(parts) for parts in zip(*by_part, strict=True)]
            for document, by_part in zip(documents, self._by_part(documents, settings), strict=True)
        ]

    def _chosen_by_part(self, documents: list[Document], settings: DecodeSettings) -> list[list[TextCandidate]]:
        results = self._by_part(documents, settings, needs_scores=settings.candidates > 1)
        return [[self.choice(candidates, settings) for candidates in by_part] for by_part in results]

    def _chosen(self, documents: list[Document], settings: DecodeSettings) -> list[TextCandidate]:
        return list(map(Document.joined, documents, self._chosen_by_part(documents, settings)))

    def _n_best(self, documents: list[Document], values: Json, count: int) -> list[list[TextCandidate]]:
        """Pool each text's candidates from the method's decodes for an n-best list, and keep the best that differ."""

        def rank(candidate: TextCandidate) -> tuple[bool, float]:
            return candidate["score"] is None, -(candidate["score"] or 0)

        decodes = [self.decoding(change | values) for change in self.settings_class.for_n_best(count)]
        distinct = {repr(settings): settings for settings in decodes}.values()
        results = []
        for by_decode in zip(*(self._candidates(documents, settings) for settings in distinct), strict=True):
            by_text: dict[str, TextCandidate] = {}
            for candidate in sorted(itertools.chain(*by_decode), key=rank):
                by_text.setdefault(candidate["text"], candidate)
            results.append(list(by_text.values())[:count])
        return results

    def _details(
        self, documents: list[Document], values: Json, min_confidence: float
    ) -> tuple[list[TextCandidate], list[Details]]:
        """Each document's chosen candidate, and its details. A second, wider decode gives the alternatives."""
        wider = values | self.settings_class.for_n_best(ALTERNATIVES)[-1]
        if "length_penalty" in self.settings_class.model_fields:  # Scores are then log-probabilities.
            wider["length_penalty"] = 0
        chosen = self._chosen_by_part(documents, self.decoding(values))
        alternatives = self._by_part(documents, self.decoding(wider))
        candidates = list(map(Document.joined, documents, chosen))
        details = []
        for row, document in enumerate(documents):
            by_part = [
                Posterior(others).without_doubtful_edits(
                    document.text[slice(*part.place)], output["text"], min_confidence
                )
                for part, output, others in zip(document.parts, chosen[row], alternatives[row], strict=True)
            ]
            details.append(joined_details(document, by_part, candidates[row]))
        return candidates, details

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The sources' tokens, not truncated. The last call is remembered, as `documents` has just made it."""
        if (last := self._last_encoded)[0] != texts:
            last = self._last_encoded = (list(texts), self.tokenizer.encode(texts))
        return last[1]

    def as_texts(self, sources: Sequence[str], candidates: list[Candidate]) -> list[list[TextCandidate]]:
        """Detokenise the candidates, of which each source has the same number."""
        count = len(candidates) // len(sources)
        plain = [candidate for candidate in candidates if not (isinstance(candidate.output, str) or candidate.copied)]
        decoded = iter(self.tokenizer.decode_batch(cast(list[int], candidate.output) for candidate in plain))
        results = []
        for number, candidate in enumerate(candidates):
            if isinstance(candidate.output, str):
                text = candidate.output
            elif candidate.copied:
                text = self.tokenizer.decode_edited(sources[number // count], candidate.output, candidate.copied)
            else:
                text = next(decoded)
            results.append(self._as_text(candidate, text))
        return [results[start : start + count] for start in range(0, len(results), count)]

    def _as_text(self, candidate: Candidate, text: str) -> TextCandidate:
        values = TextCandidate(
            text=text, score=candidate.score, passes=candidate.passes, sequential=candidate.sequential_passes
        )
        if candidate.truncated:
            values["truncated"] = True
        if candidate.target_passes:
            values["checked"] = len(candidate.output) + 1, candidate.target_passes
        if candidate.trace:
            values["trace"] = [self._bracketed(ids, is_rewritten) for ids, is_rewritten in candidate.trace]
        return values

    def _bracketed(self, ids: list[int], is_rewritten: list[bool]) -> str:
        """A text with brackets around each run of tokens that the next pass rewrites."""
        parts = []
        for has_brackets, run in itertools.groupby(zip(ids, is_rewritten, strict=True), key=lambda pair: pair[1]):
            text = self.tokenizer.decode(token for token, _ in run).strip()
            parts.append(f"[{text}]" if has_brackets else text)
        return " ".join(parts)

    @property
    def _splits(self) -> bool:
        return bool(self.tokenizer.profile and self.tokenizer.profile.in_order)

    def _limit_of(self, document: Document) -> str:
        if self._source_limit and any(part.tokens > self._source_limit for part in document.parts):
            return f"the model's {self._source_limit:,} tokens"
        return f"{MAX_TEXT:,} characters"

    def _refuse_long_text(self, documents: list[Document], place: Place) -> None:
        for row, document in enumerate(documents):
            if document.is_truncated:
                raise UserError(
                    f"{place(row)} is longer than {self._limit_of(document)}. Split it yourself, or have its end cut "
                    "off with --truncate, or truncate=True in Python"
                )

    def warn_about(self, documents: list[Document], place: Place) -> None:
        """Say how much of the input the model cannot read, and where. Unknown symbols are reported once."""

        def warn(rows: list[int], problem: str) -> None:
            log.warning("%d of %d sources %s; the first is %s", len(rows), len(documents), problem, place(rows[0]))

        if long := [row for row, document in enumerate(documents) if document.is_truncated]:
            warn(long, f"are longer than {self._limit_of(documents[long[0]])}, and are truncated")
        strange = [row for row, document in enumerate(documents) if any(part.has_unknown for part in document.parts)]
        if strange and not self._has_warned_of_symbols:
            self._has_warned_of_symbols = True
            symbols = self.tokenizer.unknown_symbols(
                part.masked.text for row in strange for part in documents[row].parts
            )
            named = ", ".join(repr(symbol[:30]) for symbol in symbols[:MOST_SYMBOLS_NAMED])
            warn(strange, f"hold symbols that the model has never seen, such as {named}")


_NO_OPTIONS = Options.model_construct()


def _checked(texts: Iterable[str], function: str) -> Iterator[str]:
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise UserError(f"{function} takes a list of texts; put a single one in a list")

    def checked(index: int, text: object) -> str:
        if not isinstance(text, str):
            raise UserError(f"{function} takes a list of texts, but item {index} is {type(text).__name__}")
        if not is_text(text):
            raise UserError(f"{function}: item {index} holds half of a surrogate pair, which is no character")
        return text

    return itertools.starmap(checked, enumerate(texts))


def _batched(texts: Iterable[str], size: int) -> Iterator[list[str]]:
    remaining = iter(texts)
    while batch := list(itertools.islice(remaining, size)):
        yield batch
