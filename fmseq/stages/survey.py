"""Look at a user's pairs before any training, and fetch the pretrained weights of the candidates that suit them."""

from fmseq.data.facts import SAMPLED_PAIRS, Facts
from fmseq.data.pairs import read_pairs, reservoir_sample
from fmseq.experiment.graph import SurveyData, Tokenize
from fmseq.experiment.task_data import TaskData
from fmseq.stages.shared.surveys import with_downloads
from fmseq.training.launch import Allocation
from fmseq.training.selection import MOST_ROWS


def survey(job: SurveyData, allocation: Allocation) -> None:
    from fmseq.data.downloads import hub

    data = TaskData(job.plan, job.task)
    sample = reservoir_sample(read_pairs(data.job.file("train")), SAMPLED_PAIRS)
    facts = Facts.of(sample, data.job.read().rows["train"], len(data.rows("valid", MOST_ROWS)))

    def download(tokens: Tokenize, system: str) -> None:
        for model in tokens.downloads():
            if not model.is_current():
                hub.fetch_model(tokens.recipe.tokenizer.vocabulary, model.path)

    job.write(with_downloads(job.plan, job.task, facts, download))
