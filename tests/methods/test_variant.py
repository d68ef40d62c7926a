"""The settings of `fmseq-ce`: unit embeddings, a cross-entropy, a shifted time, an encoder and a predicted length."""

import pytest
import torch

import fmseq
from helpers import CPU, batch_of, context_of, generated, read_rows, reversal_config, small_fmseq, small_method, trained
from simulated_device import DEVICE, simulated

PAIRS = [([7, 8, 9], [10, 11]), ([12], [13, 13, 14]), ([15, 16, 17, 18, 19, 20] * 9, [21] * 50), ([], [])]
SOURCES = [source for source, _ in PAIRS]
TOKENS = {"predict": "tokens", "unit_embeddings": True, "time_shift": 3, "rounding_weight": 0}
ENCODER = {"encoder_layers": 1}


def test_the_shift_stays_on_the_straight_line_and_divides_the_signal_to_noise_ratio():
    t = torch.tensor([0, 0.2, 0.5, 1])
    alpha, sigma = small_fmseq(time_shift=4).path(t)
    assert (alpha + sigma).tolist() == pytest.approx([1] * 4)
    assert sigma.tolist() == pytest.approx([0, 0.5, 0.8, 1])


def test_unit_embeddings_cannot_grow():
    embedding = small_fmseq(unit_embeddings=True).embedding
    before = embedding(torch.arange(30))
    embedding.weight.data *= 7
    torch.testing.assert_close(embedding.table, before)
    torch.testing.assert_close(before.square().mean(-1), torch.ones(30))


@pytest.mark.parametrize("settings", [{}, ENCODER], ids=str)
def test_a_network_that_knows_nothing_gives_the_bayes_estimate_for_a_uniform_prior(settings):
    method = small_fmseq(**TOKENS | settings)
    for parameter in method.network.output.parameters():
        parameter.data.zero_()
    batch = batch_of(PAIRS[:1])
    layout = method.lay_out(batch.source, batch.target)
    y_t = torch.randn(*layout.ids.shape, 8)
    t = torch.tensor([0.4])
    alpha, sigma = method.path(t)
    table = method.embedding.table
    likelihood = torch.distributions.Normal(alpha * table, sigma).log_prob(y_t[layout.window][:, None]).sum(-1)
    torch.testing.assert_close(method.estimate(layout, y_t, t)[layout.window], likelihood.softmax(-1) @ table)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("fmseq", TOKENS),
        ("fmseq", ENCODER),
        ("fmseq", TOKENS | ENCODER),
        ("diffuseq", ENCODER),
        ("flowseq-hu", ENCODER),
    ],
    ids=str,
)
def test_neither_a_rows_loss_nor_its_text_depends_on_its_batch(name, settings):
    method = small_method(name, **settings)
    together = method.loss(batch_of(PAIRS), context_of(range(4)))
    assert ("length" in together) == ("encoder_layers" in settings)
    texts = [candidate.output for candidate in generated(method, SOURCES, steps=3, candidates=2)]
    for row, pair in enumerate(PAIRS):
        for term, value in method.loss(batch_of([pair]), context_of([row])).items():
            assert value.item() == pytest.approx(together[term][row].item(), rel=1e-3, abs=1e-5)
        alone = generated(method, SOURCES[row : row + 1], steps=3, candidates=2)
        assert [candidate.output for candidate in alone] == texts[2 * row : 2 * row + 2]


def test_without_starting_noise_the_seed_plays_no_part():
    method = small_fmseq(**TOKENS | ENCODER).eval()

    def texts(seed, scale):
        return [each.output for each in generated(method, SOURCES, seed, noise_scale=scale, time_difference=0)]

    assert texts(0, 0) == texts(1, 0)
    assert texts(0, 1) != texts(1, 1)


def test_on_a_gpu_the_loss_makes_the_host_wait_for_nothing():
    method = small_fmseq(**TOKENS | ENCODER)
    expected = method.loss(batch_of(PAIRS), context_of(range(4)))
    with simulated() as seen:
        context = context_of(range(4))
        context = type(context)(0, 0.0, context.noise.to(DEVICE))
        method.to(DEVICE)
        seen.waits.clear()
        terms = method.loss(batch_of(PAIRS).to(DEVICE), context)
        assert not seen.waits
        torch.testing.assert_close({name: term.to(CPU) for name, term in terms.items()}, expected)


@pytest.mark.slow
def test_it_learns_to_reverse_digits_and_says_that_it_cannot_be_exported(tmp_path, cli):
    train = {"steps": 200, "precision": "fp32", "learning_rate": 0.02, "ema": 0.9}
    config = reversal_config(tmp_path, rows=3000, model={"time_shift": 4, "layers": 1}, train=train)
    folder = trained(config, {"runtime": {"validations": 1}}, system="fmseq-ce")
    rows = read_rows(tmp_path / "test.jsonl")
    sources = [row["src"] for row in rows]
    outputs = fmseq.load(folder).generate(sources, precision="fp32")
    assert sum(output == row["trg"] for output, row in zip(outputs, rows, strict=True)) >= 0.9 * len(rows)
    with simulated():
        assert fmseq.load(folder).generate(sources[:3], precision="fp32") == outputs[:3]
    status, _, messages = cli("export", folder, tmp_path / "out")
    assert status
    assert "train fmseq-fast" in messages
