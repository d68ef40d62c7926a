"""Learn or read a vocabulary, and write the training set as a token store."""

import logging
from functools import partial

from fmseq.core.records import Record
from fmseq.data.pairs import read_pairs
from fmseq.data.store import save_store
from fmseq.experiment.graph import Prepare, Tokenize
from fmseq.stages.shared.tokens import tokenizer_of
from fmseq.training.launch import Allocation

log = logging.getLogger(__name__)


def tokenize(job: Tokenize, allocation: Allocation) -> None:
    data = Prepare(job.plan, job.task)
    data.read()
    pairs = partial(read_pairs, data.file("train"))
    tokenizer = tokenizer_of(job, pairs, job.vocabulary)
    job.path.unlink(missing_ok=True)
    job.write(Record(), save_store(job.folder, tokenizer, pairs()))
    log.info("%s: tokenised with a vocabulary of %s", job.task, f"{tokenizer.vocabulary.size:,}")
