"""BERTScore: the mean F1 of the `bert-score` package, with no idf and no rescaling."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from fmseq.core.errors import UserError, first_line
from fmseq.metrics.outputs import Output
from fmseq.metrics.scores import Scores

MAX_TOKENS = 512


def bertscore(outputs: Sequence[Output], model: str, folder: Path = Path()) -> Scores:
    """An empty output scores 0, as it does in the package.

    A copy of the model at `folder / model` is used in place of the Hub's.
    """
    from bert_score import BERTScorer
    from bert_score.utils import model2layers
    from transformers import AutoTokenizer, DebertaTokenizer, GPT2Tokenizer, RobertaTokenizer, logging

    if model not in model2layers:
        raise UserError(f"bertscore: the bert-score package knows no model {model!r}; try roberta-base")
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        # The package reads the layer and the architecture from the name, so it cannot be given a path.
        with contextlib.chdir(folder):
            scorer = BERTScorer(model_type=model)
            # It asks GPT-2 and RoBERTa for a leading space in a way that transformers 5 ignores. DeBERTa gets one
            # too under transformers 4.22.2, which DiffuSeq pins: until 4.24 its tokenizer was a GPT2Tokenizer.
            # FMSeq's authors name no version.
            if isinstance(scorer._tokenizer, GPT2Tokenizer | RobertaTokenizer | DebertaTokenizer):
                scorer._tokenizer = AutoTokenizer.from_pretrained(model, add_prefix_space=True)
    except OSError as error:
        raise UserError(f"bertscore: cannot load {model}: {first_line(error)}") from None
    # DeBERTa's tokenizer states no limit, and its stand-in for one overflows.
    scorer._tokenizer.model_max_length = min(scorer._tokenizer.model_max_length, MAX_TOKENS)

    # Under transformers 5 the package also fails on an empty text, so those never reach it.
    references = [[text for text in output.references if text.strip()] for output in outputs]
    rows = [row for row, output in enumerate(outputs) if output.text.strip() and references[row]]
    scores = [0.0] * len(outputs)
    if rows:
        _, _, f1 = scorer.score([outputs[row].text for row in rows], [references[row] for row in rows])
        for row, value in zip(rows, f1.tolist(), strict=True):
            scores[row] = value
    return Scores(
        metrics={"bertscore": fmean(scores)}, signatures={"bertscore": scorer.hash}, sentences={"bertscore": scores}
    )
