"""Made-up pairs like a user's: old spellings, a toy language, and dates."""

import datetime
import random

WORDS = ["casa", "vino", "uno", "carta", "dinero", "vida", "nueva", "cosa", "tierra", "mano", "vez", "dia", "rey"]


def sentence(draw, words=WORDS):
    parts = draw.choices(words, k=draw.randint(4, 9))
    if draw.random() < 0.3:
        parts.insert(draw.randrange(1, len(parts)), str(draw.randint(2, 30)))
    return " ".join(parts).capitalize() + "."


def old(text):
    return text.replace("v", "u").replace("ca", "ka").replace("Ca", "Ka")


def spellings(count, seed=0):
    draw = random.Random(seed)
    return [(old(text), text) for text in (sentence(draw) for _ in range(count))]


def translations(count, seed=0):
    """Each word has its counterpart, and numbers stay."""
    draw = random.Random(seed)
    others = ["house", "wine", "the", "letter", "gold", "life", "and", "thing", "is", "with", "time", "of", "king"]
    table = dict(zip(WORDS, others, strict=True))
    texts = (sentence(draw) for _ in range(count))
    return [
        (text, " ".join(table.get(word, word) for word in text[:-1].lower().split()).capitalize() + ".")
        for text in texts
    ]


def dates(count):
    days = [datetime.date(1950, 1, 1) + datetime.timedelta(9 * number) for number in range(count)]
    return [(f"{day:%B} {day.day}, {day.year}", str(day)) for day in days]
