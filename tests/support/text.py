import random

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def prose(seed, sentences=4):
    """A paragraph that depends on the seed alone."""
    chance = random.Random(str(seed))

    def sentence():
        words = ("".join(chance.choices(_SYLLABLES, k=chance.randint(1, 3))) for _ in range(chance.randint(6, 16)))
        return " ".join(words).capitalize() + "."

    return " ".join(sentence() for _ in range(sentences))


def sections(*bodies):
    """A document with one chunk for each body."""
    return "".join(f"## Part {number}\n\n{body}\n\n" for number, body in enumerate(bodies))
