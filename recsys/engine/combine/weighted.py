from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from recsys.engine.compiled import Bools, Floats, Ints, serving_kernel
from recsys.engine.part import DEPTH, NOTHING, Combiner, CombinerConfig, Ranking
from recsys.engine.query import Query
from recsys.engine.selection import top


class WeightedConfig(CombinerConfig):
    weights: tuple[Annotated[float, Field(ge=0)], ...]
    agreement: float = Field(0, ge=0, description="The share added for each further part that proposes an item.")

    @model_validator(mode="after")
    def _one_weight_a_part(self) -> Self:
        if len(self.weights) != len(self.of):
            raise ValueError("weights must have one entry for each part in `of`")
        return self


class Weighted(Combiner[WeightedConfig]):
    """The weighted sum of the parts' proposals, each scaled so that its best is 1.

    The sums are then multiplied by the weighted mean of those bests, so that scores compare between requests.
    """

    config_type = WeightedConfig

    def rank(self, query: Query, allowed: Bools, count: int) -> Ranking:
        proposals, strength = [], 0.0
        for part, weight in zip(self.parts, self.config.weights, strict=True):
            if weight and len((ranking := part.rank(query, allowed, max(count, DEPTH))).items):
                proposals.append(ranking._replace(scores=ranking.scores / ranking.scores[0] * np.float32(weight)))
                strength += weight * ranking.scores.item(0)
        if not proposals:
            return NOTHING
        items, sums, sources = _sum(*Ranking.join(proposals), len(allowed), self.config.agreement, count)
        return Ranking(items, sums * (strength / sum(self.config.weights)), sources)


@serving_kernel
def _sum(
    items: Ints, scores: Floats, sources: Ints, n_items: int, agreement: float, count: int
) -> tuple[Ints, Floats, Ints]:
    """Each item's total gathers at its first proposal, and is credited to its strongest."""
    place = np.zeros(n_items, np.int32)
    total, votes = np.zeros(len(items), np.float32), np.zeros(len(items), np.int32)
    strongest = np.arange(len(items))
    for at in range(len(items)):
        if not place[items[at]]:
            place[items[at]] = at + 1
        first = place[items[at]] - 1
        total[first] += scores[at]
        votes[first] += 1
        if scores[at] > scores[strongest[first]]:
            strongest[first] = at
    for at in range(len(items)):
        total[at] *= 1 + agreement * max(votes[at] - 1, 0)
    best = top(total, np.ones(len(items), np.bool_), count)
    return items[best], total[best], sources[strongest[best]]
