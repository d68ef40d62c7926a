"""A system's tokenizer: learned from the pairs, read from a download, or taken from the model under `init`."""

from collections.abc import Callable, Iterable
from pathlib import Path

from fmseq.data.pairs import Pair
from fmseq.data.tokenizers import Tokenizer
from fmseq.data.vectors import Features
from fmseq.experiment.graph import Tokenize
from fmseq.experiment.settings_in_force import tokenizer_in_force


def tokenizer_of(job: Tokenize, pairs: Callable[[], Iterable[Pair]], vocabulary: Path | None) -> Tokenizer:
    """`vocabulary` is the file of word pieces or the pretrained model's folder, if the tokenizer has one."""
    task = job.plan.task(job.task)
    settings, _ = tokenizer_in_force(job.plan, job.recipe)
    if settings is None:
        origin = str(job.recipe.origin)
        tokenizer = Tokenizer.load(Path(origin).expanduser()).extended(pairs(), origin)
        preserves = bool(tokenizer.profile)
    else:
        if vocabulary:
            settings = settings.model_copy(update={"vocabulary": str(vocabulary)})
        tokenizer = Tokenizer.fit(settings, task.normalizer, pairs(), bool(task.data.features))
        preserves = settings.preserve
    if task.data.features:
        return tokenizer.with_features(Features.in_folder(task.data.features, next(iter(pairs()))[0]))
    return tokenizer.with_profile(pairs()) if preserves else tokenizer
