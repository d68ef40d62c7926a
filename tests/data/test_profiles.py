"""What a profile learns from pairs, and how it keeps spans and splits texts. The models here are plain functions."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmseq.data.profiling import learn_profile
from fmseq.data.sentences import parts_of, split_long_pairs
from fmseq.data.spans import Masked
from fmseq.data.word_table import WordTable
from own_pairs import dates, sentence, spellings, translations

SPELLING = learn_profile(spellings(500))
VALUES = [
    *("46000", "1.234,56", "12:30", "https://a.es/x?y=1", "www.a.es/b_(c)", "a.es/x", "ana.p+x@correo.es"),
    *("<b>", '<a href="x y">', "&nbsp;", "{user_name}", "{{ a }}", "%(n)d", "😀", "👩‍👩‍👧", "🇪🇸", "Žižek", "猫", "€"),
]


def answer(source, model, profile=SPELLING):
    masked = Masked.of(source, profile)
    return masked.restored(model(masked.text))


def modern(text):
    return text.replace("uino", "vino").replace("ka", "ca")


def parts(text, profile=SPELLING):
    return [text[start:end] for start, end in parts_of(text, profile)]


@pytest.mark.parametrize(
    ("pairs", "mostly_copies", "in_order"),
    [
        (spellings(300), True, True),
        (translations(300), False, True),
        ([(source, " ".join(source.split()[::-1])) for source, _ in spellings(300)], False, False),
        ([(source, "yes" if "rey" in source else "no") for source, _ in spellings(300)], False, False),
        ([(source, source.split()[2]) for source, _ in spellings(300)], False, False),
        (dates(300), False, False),
    ],
    ids=["spelling", "translation", "reversal", "labels", "extraction", "dates"],
)
def test_a_profile_tells_editing_and_translation_from_other_tasks(pairs, mostly_copies, in_order):
    profile = learn_profile(pairs)
    assert (profile.mostly_copies, profile.in_order) == (mostly_copies, in_order)


@pytest.mark.parametrize("value", VALUES)
@pytest.mark.parametrize("form", ["{} kasa uino.", "Kasa {} uino.", "Kasa uino {}.", "Kasa uino. {}", "Kasa ({}) uino"])
def test_an_unfamiliar_span_comes_through_and_the_edits_are_made(value, form):
    assert value not in Masked.of(form.format(value), SPELLING).text
    assert answer(form.format(value), modern) == modern(form).format(value)


@given(st.lists(st.sampled_from([*VALUES, "7", "kasa", "uino", " ", "\t", ", ", "."]), max_size=12).map("".join))
def test_a_model_that_copies_gives_the_source_back(text):
    assert answer(text.strip(), str) == text.strip()


@given(st.lists(st.sampled_from([*VALUES, "7", "kasa"]), max_size=8), st.text("ab 1279.<>", max_size=30))
def test_whatever_the_model_writes_every_span_is_in_the_output(values, output):
    restored = answer(" ".join(values), lambda _: output)
    assert all(value in restored for value in values if value != "kasa")


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Casa 2 vino 13.", "Casa 27 vino 13."),
        ("Casa 2 7 vino 13.", "Casa 27 vino 13."),
        ("Casa vino 13.", "Casa 27 vino 13."),
        ("Casa 27 vino.", "Casa 27 vino 13."),
        ("13 vino, casa 27.", "13 vino, casa 27."),
    ],
)
def test_a_number_that_the_model_garbles_or_drops_is_put_right(output, expected):
    assert answer("Kasa 27 uino 13.", lambda _: output) == expected


def test_a_stand_in_carries_a_span_to_wherever_the_model_moves_it():
    pairs = [(f"{source} {{name}}", f"{{name}} {target}") for source, target in translations(300)]
    profile = learn_profile(pairs)
    assert Masked.of("Vino {user}", profile).text == "Vino {name}"
    assert answer("Vino {user}", lambda _: "{name} wine", profile) == "{user} wine"
    assert answer("Vino {user}", lambda _: "{nam wine", profile) == "{user} wine"


@pytest.mark.parametrize(
    "pairs",
    [
        dates(500),
        [(f"{source} {number}", f"{target} {number + 1}") for number, (source, target) in enumerate(spellings(300))],
        [(source, "".join(each for each in target if not each.isdigit())) for source, target in spellings(300)],
    ],
    ids=["dates", "changed", "dropped"],
)
def test_numbers_that_the_pairs_change_are_left_to_the_model(pairs):
    assert answer("ar 14 198", lambda _: "x", learn_profile(pairs)) == "x"


def test_a_label_gets_no_emoji_and_a_task_that_drops_links_still_does():
    labels = learn_profile([(source, "yes") for source, _ in spellings(100)])
    assert answer("Kasa 😀 https://a.es/b", lambda _: "yes", labels) == "yes"
    cleaning = learn_profile(
        [(f"{source} http://a.es/{n}", target) for n, (source, target) in enumerate(spellings(100))]
    )
    assert answer("Kasa https://b.es/c", lambda _: "Casa", cleaning) == "Casa"


def test_a_profile_spells_out_no_address_and_no_long_number():
    suffix = " ana@correo.es https://intranet.es/a 600123456"
    stored = learn_profile([(source + suffix, target + suffix) for source, target in spellings(100)]).model_dump_json()
    assert not any(secret in stored for secret in ("correo", "intranet", "600123456"))


def test_an_unseen_kind_of_space_is_read_as_a_space_and_kept():
    source = "Kasa\xa0uino\t😀\u2009kasa."
    assert Masked.of(source, SPELLING).text == "Kasa uino kasa."
    assert answer(source, modern) == modern(source)


def test_a_decomposed_accent_is_no_unseen_character():
    profile = learn_profile([(f"{source} é", f"{target} é") for source, target in spellings(50)])
    assert not Masked.of("Kase\u0301", profile).spans


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Kasa uino. Rey dia!  Mano uez?", ["Kasa uino.", "Rey dia!", "Mano uez?"]),
        ("Kasa Dr. Rey y J. Mano. Dia 3.5 uino.", ["Kasa Dr. Rey y J. Mano.", "Dia 3.5 uino."]),
        ("Kasa etc. uino dia.", ["Kasa etc. uino dia."]),
        (' "Kasa uino." Rey\r\n\n***\n\tdia\xa0mano ', ['"Kasa uino."', "Rey", "dia\xa0mano"]),
        ('Kasa <a title="Uno. Dos">rey</a>.', ['Kasa <a title="Uno. Dos">rey</a>.']),
        ("猫が寝た。犬が走った。", ["猫が寝た。", "犬が走った。"]),
    ],
)
def test_a_text_is_split_at_the_ends_of_its_sentences(text, expected):
    assert parts(text) == expected


def test_the_training_sources_say_what_an_abbreviation_is_and_how_many_sentences_go_together():
    draw = random.Random(0)
    texts = [f"{sentence(draw)} Casa vmd. Rey mano." for _ in range(200)]
    profile = learn_profile(zip(texts, texts, strict=True))
    assert parts("Uno vmd. Rey. Dos. Tres. Dia.", profile) == ["Uno vmd. Rey. Dos.", "Tres. Dia."]


@given(st.lists(st.sampled_from(["kasa", "uino,", "Rey.", " ", " ", "\n", "a" * 300, "猫"]), max_size=60).map("".join))
def test_the_parts_hold_every_word_and_none_is_too_long(text):
    found = parts(text)
    assert "".join(filter(str.isalnum, "".join(found))) == "".join(filter(str.isalnum, text))
    assert max(map(len, found)) <= SPELLING.most_length


def test_a_long_pair_trains_as_its_sentences_if_they_correspond():
    pairs = spellings(30)
    source, target = (" ".join(side) for side in zip(*pairs, strict=True))
    assert list(split_long_pairs([(source, target)], SPELLING)) == pairs
    assert list(split_long_pairs([(source, f"{target} Uno.")], SPELLING)) == [(source, f"{target} Uno.")]


def test_the_word_table_takes_each_words_commonest_target():
    pairs = [("la uida es", "la vida es"), ("eh, uida", "vida"), ("uida larga", "uida larga"), ("eh, la", "la")]
    assert WordTable(pairs)("eh, uida nueua  larga.") == "vida nueua  larga."
