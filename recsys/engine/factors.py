"""Models that place items in a space of a few dozen dimensions."""

from typing import TypeVar

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from recsys.engine.compiled import Floats, Ints
from recsys.engine.dataset import Dataset
from recsys.engine.model import Arrays, Config, Events, HalfLife, Memory, MemoryItems, Model
from recsys.engine.query import Query
from recsys.engine.selection import top


class FactorConfig(Config):
    events: Events = "purchases"
    factors: int = Field(64, ge=1, le=512, description="The number of dimensions.")
    half_life_days: HalfLife = None
    memory_days: Memory = None
    memory_items: MemoryItems = 200
    most_items: int = Field(20_000, ge=1, description="Only this many of the busiest items are modelled.")


C = TypeVar("C", bound=FactorConfig)


def busiest(data: Dataset, config: FactorConfig) -> tuple[Ints, sp.csr_array]:
    matrix = data.matrix(config.events, config.half_life_days)
    items = np.sort(top(matrix.sum(axis=0), np.ones(data.n_items, bool), config.most_items))
    return items, matrix[np.diff(matrix.indptr) > 0][:, items]


class FactorModel(Model[C]):
    """Fits "items" and their "vectors". A customer's vector is worked out from their history at each request."""

    why = "Fits your taste"

    def __init__(self, config: C, arrays: Arrays, n_items: int) -> None:
        super().__init__(config, arrays, n_items)
        self.items, self.vectors = arrays["items"], arrays["vectors"]
        self.place = np.full(n_items, -1, np.int32)
        self.place[self.items] = np.arange(len(self.items))

    def taste(self, vectors: np.ndarray, weights: Floats) -> np.ndarray:
        return weights @ vectors

    def score(self, query: Query) -> Floats:
        items, weights = query.profile(self.config.events, self.config.memory_days, self.config.memory_items)
        places, scores = self.place[items], self.no_opinion()
        if (known := places >= 0).any():
            scores[self.items] = self.vectors @ self.taste(self.vectors[places[known]], weights[known])
        return scores
