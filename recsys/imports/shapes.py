"""Imports as the API and the command line take and show them."""

from datetime import datetime

from pydantic import Field

from recsys.imports.questions import Answers, Question
from tenants.shapes import Output


class Options(Answers):
    dry_run: bool = Field(default=False, description="Gives the receipt and changes nothing.")
    full: bool = Field(
        default=False, description="The file is the whole catalogue: items that it lacks become unavailable."
    )
    force: bool = Field(
        default=False, description="Applies a full catalogue even if it is empty or much shorter than before."
    )


class SkippedLine(Output):
    sheet: str = Field(description="The sheet of a workbook or file of an archive, else empty.")
    line: int = Field(description="The line, or sheet row, on which the row starts.")
    reason: str


class SheetInfo(Output):
    name: str
    kind: str
    format: str
    mapping: dict[str, str] | None = Field(description="For a table of no known format, each field's column.")


class Progress(Output):
    step: str = Field(description="reading, checking or storing")
    rows: int
    total: int | None


class Receipt(Output):
    id: int
    name: str
    state: str = Field(description="queued, running, asking, held, failed, previewed, done or undone")
    created: datetime
    progress: Progress | None = None
    question: Question | None = None
    error: str | None = None
    kind: str | None = None
    format: str | None = None
    added: int = 0
    changed: int = Field(
        default=0, description="Items and customers altered, and stored order lines replaced or removed."
    )
    unchanged: int = Field(default=0, description="Rows that were already stored.")
    skipped: int = 0
    removed: int = Field(
        default=0, description="Of those changed, order lines that have since been cancelled or refunded."
    )
    retired: int = Field(default=0, description="Items made unavailable because a full catalogue lacks them.")
    orders: int = 0
    customers: int = 0
    first: datetime | None = Field(default=None, description="The time of the earliest event.")
    last: datetime | None = None
    match_rate: float | None = Field(
        default=None, description="The share of all the shop's events found in its catalogue."
    )
    sheets: list[SheetInfo] = []
    notes: list[str] = []
    problems: list[SkippedLine] = Field(default=[], description="The first 100 skipped rows. All can be downloaded.")
