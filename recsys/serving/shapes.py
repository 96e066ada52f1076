from typing import Annotated

from pydantic import Field

from recsys.catalog.shapes import Attributes, Id, Name
from recsys.serving.cursors import MAX_SHOWN
from tenants.shapes import Input, Output, Text


class ScorecardRequest(Input):
    user: Id | None = Field(None, description="The customer. An unknown one gets top sellers.")
    session: Id | None = Field(None, description="An anonymous visitor.")
    items: Annotated[list[Id], Field(max_length=1000)] = Field([], description="The viewed item, or the basket.")
    limit: int = Field(10, ge=1, le=MAX_SHOWN)
    filter: Text | None = Field(None, description="Holds beside the recommender's own.")
    exclude: Annotated[list[Id], Field(max_length=10_000)] = Field(
        [], description="Items to leave out, with their variants."
    )
    context: Attributes = Field(
        {}, description="Values for `context.NAME` in filters. In a query string: `context.NAME=VALUE`."
    )
    placement: Name | None = Field(None, description="Where the list is shown.")
    cursor: str | None = Field(None, max_length=12_000, description="The `next` of the page before.")


class Entry(Output):
    item: str
    rank: int
    score: float = Field(description="Never rises down a page. It compares only within one page.")
    source: str = Field(description="The part of the template that proposed the item.")
    reason: str


class Scorecard(Output):
    id: str = Field(description="Send it as `scorecard` with the clicks that follow.")
    items: list[Entry]
    next: str | None = Field(description="The cursor of the following page.")
