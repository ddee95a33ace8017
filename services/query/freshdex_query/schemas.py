"""The bodies of requests."""

from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field, StringConstraints

from freshdex.domain import MAX_ID_BYTES, is_storable_id
from freshdex.settings import Principal, Section

Scalar = str | bool | Annotated[int, Field(ge=-(2**63), lt=2**63)] | float | None


def _document_id(doc_id: str) -> str:
    if not is_storable_id(doc_id):
        raise ValueError(f"an id has 1 to {MAX_ID_BYTES} bytes, and no NUL")
    return doc_id


class Body(Section):
    model_config = ConfigDict(strict=True)


class SearchRequest(Body):
    query: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=8000)]
    limit: int = Field(default=10, ge=1, le=100)
    mode: Literal["hybrid", "dense", "lexical"] = "hybrid"
    principals: Annotated[list[Principal], Field(max_length=1000, strict=False)] | None = None
    sources: Annotated[list[str], Field(max_length=1000, strict=False)] | None = None
    filter: Annotated[dict[str, Scalar], Field(max_length=32)] | None = None
    max_age: Annotated[float, Field(ge=0)] | None = None
    timeout: float = Field(default=5.0, gt=0, le=60)
    """Seconds to wait for the checks that `max_age` needs."""


class HintRequest(Body):
    source: str
    ids: list[Annotated[str, AfterValidator(_document_id)]] = Field(max_length=10_000, strict=False)
    wait: bool = False
    timeout: float = Field(default=60.0, gt=0, le=600)


class SweepRequest(Body):
    confirm_empty: bool = False
