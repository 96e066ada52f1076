import math
from typing import Final

import numpy as np
from pydantic import Field

from recsys.engine.compiled import Bools
from recsys.engine.dataset import Dataset
from recsys.engine.findings import Assessed, Findings, names_of
from recsys.engine.part import DEPTH, NOTHING, Combiner, CombinerConfig, Ranking
from recsys.engine.pipeline import ARRIVING
from recsys.engine.query import Query
from recsys.engine.selection import top
from recsys.engine.stock import ARRIVES, BACKORDERED, day_of

_HALF_DAYS: Final = 30  # An item this far off counts half.
_UNDATED_DAYS: Final = 400


class SoonestConfig(CombinerConfig):
    of: tuple[str, ...] = Field(min_length=1, max_length=1, description="The part that knows the customer's taste.")
    taste: float = Field(2, ge=0, description="What the best match gains. With 0, only dates count.")


class Soonest(Combiner[SoonestConfig], Assessed):
    """Every item on offer, by its arrival date and by how well it suits the customer or the viewed item."""

    config_type = SoonestConfig
    reads_stock = True

    def rank(self, query: Query, allowed: Bools, count: int) -> Ranking:
        if query.stock is None or not allowed.any():
            return NOTHING
        days = np.nan_to_num(query.stock.numbers(ARRIVES)[: len(allowed)], nan=_UNDATED_DAYS)
        scores = (_HALF_DAYS / (_HALF_DAYS + days)).astype(np.float32)
        liked = self.parts[0].rank(query, allowed, max(count, DEPTH))
        scores[liked.items] *= 1 + self.config.taste * liked.scores / liked.scores.max(initial=1e-9)
        items = top(scores, allowed, count)
        return Ranking(items, scores[items], np.full_like(items, ARRIVING))

    def assess(self, data: Dataset) -> Findings:
        described = list(zip(names_of(data.products), data.products.attributes, strict=True))
        dated = [(name, own[ARRIVES]) for name, own in described if ARRIVES in own]
        unread = [(name, value) for name, value in dated if math.isnan(day_of(value))]
        warnings = [
            f"Items whose `arrives` is not a date like 2030-01-31 are left out: {len(unread):,}, "
            f"such as {name} with {str(value)[:40]!r}."
            for name, value in unread[:1]
        ]
        summary = (
            f"Products with an arrival date: {len(dated) - len(unread):,}. "
            f"On back order: {sum(bool(own.get(BACKORDERED)) for _, own in described):,}. "
            "Dates are read at each request, so there is nothing to backtest."
        )
        return Findings(summary, warnings=warnings)
