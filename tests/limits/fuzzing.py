"""Damages valid input. `FUZZ_SCALE=50` runs fifty times as many examples."""

import copy
import functools
import inspect
import os

import orjson
from hypothesis import given, note, settings
from hypothesis import strategies as st

from tests.limits.caps import capped

ODD_TEXTS = [
    *("", " ", "\n", "\r", "\t", "\0", "\\", "%", "%00", "%2F", "/", "..", '"', "'", "<", ">", "&", "&#0;", ":", "-"),
    *(
        "0",
        "-1",
        "1e999",
        "1e999999999",
        "nan",
        "9" * 30,
        "9" * 5000,
        "²",
        "٣",
        "İ",
        "é",
        "漢",
        "😀",
        "\u2028",
        "\ufeff",
    ),
]
ODD_VALUES = [None, True, False, 0, -1, 2**31, -(2**31), 2**63, 1.5, 1e308, [], [[]], [None], {}, {"": {}}, *ODD_TEXTS]
ODD_BYTES = [
    b"\xff",
    b"\xff\xfe",
    b"\xc3",
    b"\xff" * 4,
    b"\0" * 4,
    b"\xed\xa0\x80",
    *(one.encode() for one in ODD_TEXTS),
]


def fuzz(examples=50, **strategies):
    """`given`, with each example under the caps."""

    def decorate(test):
        @functools.wraps(test)
        def under_caps(*args, **kwargs):
            note(ascii(kwargs))
            with capped():
                test(*args, **kwargs)

        @functools.wraps(test)
        async def awaited_under_caps(*args, **kwargs):
            note(ascii(kwargs))
            with capped():
                await test(*args, **kwargs)

        example = awaited_under_caps if inspect.iscoroutinefunction(test) else under_caps
        count = examples * int(os.environ.get("FUZZ_SCALE", "1"))
        return settings(max_examples=count, database=None)(given(**strategies)(example))

    return decorate


def soup(fragments, most=30):
    return st.lists(st.sampled_from([*fragments, *ODD_TEXTS]), max_size=most).map("".join)


@st.composite
def damaged(draw, valid, fragments=()):
    """Text or bytes, with a few stretches dropped, repeated, replaced or added."""
    data = draw(valid if isinstance(valid, st.SearchStrategy) else st.just(valid))
    if isinstance(data, str):
        insertions = st.sampled_from([*fragments, *ODD_TEXTS]) | st.text(max_size=3)
    else:
        insertions = st.sampled_from([*(one.encode() for one in fragments), *ODD_BYTES]) | st.binary(max_size=3)
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, 2**16)) * 7919 % (len(data) + 1)  # or most would be near the beginning
        end = start + draw(st.sampled_from([0, 1, 2, 4, 8, 30, len(data)]))
        repeats = draw(st.sampled_from([0, 2, 40]))
        middle = draw(insertions) if draw(st.booleans()) else data[start:end][:200] * repeats
        data = data[:start] + middle + data[end:]
    return data


@st.composite
def reshaped(draw, *valid):
    """One of these JSON values, with a few of its parts dropped or replaced."""
    root = [copy.deepcopy(draw(st.sampled_from(valid)))]
    for _ in range(draw(st.integers(1, 3))):
        places = list(_places(root))
        holder, key = places[draw(st.integers(0, len(places) - 1))]
        if holder is not root and draw(st.integers(0, 4)) == 4:
            del holder[key]
        elif isinstance(holder[key], str) and draw(st.booleans()):
            holder[key] = draw(damaged(holder[key]))
        else:
            holder[key] = copy.deepcopy(draw(st.sampled_from(ODD_VALUES)))
    return root[0]


def bodies(*valid):
    """One of these JSON values as bytes, damaged in its shape or in its spelling."""
    return reshaped(*valid).map(orjson.dumps) | damaged(st.sampled_from(valid).map(orjson.dumps))


def alterations():
    """Functions that drop or replace one part of a JSON value, for one that is not known beforehand."""

    def alter(place, odd, value):
        places = list(_places(root := [value]))
        holder, key = places[place * 7919 % len(places)]
        if odd is ... and holder is not root:
            del holder[key]
        else:
            holder[key] = None if odd is ... else copy.deepcopy(odd)
        return root[0]

    odd = st.just(...) | st.none() | st.sampled_from(ODD_VALUES)
    return st.builds(functools.partial, st.just(alter), st.integers(0, 2**16), odd)


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
        yield holder, key
