import os

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from freshdex.content.terms import Rarity, match, term_weights, unpack
from freshdex.index.milvus import Index
from freshdex_query import search
from tests.support.text import sections
from tests.support.waiting import Gate


async def test_filters_on_ids_dates_lists_and_ranges(stack):
    odd = 'it\'s "%_" \\ $x'
    await stack.put(f"{odd}/a.md", f"---\nprice: 5\nday: 2026-01-31\nteam: sales\n? {odd}\n: {odd}\n---\napple")
    await stack.put("b.md", '---\nprice: [1, 20.5]\nday: 2026-03-01\nteam: legal\nnul: "\\0"\n---\napple')
    os.utime(stack.write("c.md", "---\nprice: many\n---\napple"), (0, 86400))
    await stack.hint("c.md")
    first = f"{odd}/a.md"
    for fields, expected in [
        ({"prefix": odd}, {first}),
        ({"prefix": "%"}, set()),
        ({"modified_before": "1970-01-02T02:00:00+01:00"}, {"c.md"}),
        ({"modified_after": "1970-01-03"}, {first, "b.md"}),
        ({"filter": {"team": ["sales", "legal"]}}, {first, "b.md"}),
        ({"filter": {"team": []}}, set()),
        ({"filter": {"price": {"gt": 1, "lte": 5}}}, {first}),
        ({"filter": {"price": {"gte": 20}, "team": "legal"}}, {"b.md"}),
        ({"filter": {"day": {"lt": "2026-02"}}}, {first}),
        ({"filter": {odd: {"gte": odd, "lte": odd}}}, {first}),
    ]:
        assert await stack.found("apple", **fields) == expected, fields


async def test_a_narrow_filter_finds_what_ranks_last(stack, monkeypatch):
    monkeypatch.setattr(search, "MAX_CANDIDATES", 64)
    stack.write("many.md", sections(*["apple"] * 200))
    stack.write("z.md", "apple " + "among many other words " * 20)
    await stack.settle()
    assert await stack.found("apple", prefix="z", limit=1) == {"z.md"}
    await stack.ok("POST", "/v1/sources/docs/block", {"id": "many.md"})
    assert await stack.found("apple", limit=1) == {"z.md"}


async def test_neighbours_come_on_request(stack):
    await stack.put("a.md", sections("pear", "apple", "plum", "lime", "fig"))
    (result,) = await stack.search("apple", neighbours=2)
    assert [(one["position"], one["text"].split()[-1]) for one in result["neighbours"]] == [
        (0, "pear"),
        (2, "plum"),
        (3, "lime"),
    ]


async def test_without_the_embedder_hybrid_search_matches_words_and_says_so(stack):
    async def down(_texts):
        return web.Response(status=503)

    await stack.put("a.md", "apple")
    stack.embedder.intercept = down
    answer = await stack.ok("POST", "/v1/search", {"query": "apple"})
    assert (len(answer["results"]), "embedder" in answer["degraded"]) == (1, True)
    assert (await stack.request("POST", "/v1/search", {"query": "apple", "mode": "dense"}))[0] == 503


async def test_words_are_matched_while_the_query_is_being_embedded(stack, monkeypatch):
    await stack.put("a.md", "apple")
    searches = Gate.around(monkeypatch, Index, "search", first_only=False)
    searches.open()
    stack.embedder.intercept = lambda _texts: searches.reached()
    answer = await stack.ok("POST", "/v1/search", {"query": "apple"})
    assert (len(answer["results"]), answer.get("degraded")) == (1, None)


@given(st.lists(st.text("ab c", max_size=12), min_size=1, max_size=5), st.text("ab c", max_size=8))
def test_candidates_are_scored_by_their_words_as_milvus_would(texts, text):
    chunks = list(map(term_weights, texts))
    query = Rarity(chunks).query_vector(text)
    products = [sum(weight * query.get(term, 0) for term, weight in unpack(one).items()) for one in chunks]
    assert match(query, chunks) == pytest.approx(products, rel=1e-5)
