"""Models whose answer depends on what may be shown: a set falls apart without one of its items."""

from abc import abstractmethod

import numpy as np

from recsys.engine.compiled import Bools, Floats
from recsys.engine.model import C, Model
from recsys.engine.part import Leaf, Ranking
from recsys.engine.query import Query
from recsys.engine.selection import top


class Chooser(Model[C]):
    @abstractmethod
    def score_among(self, query: Query, allowed: Bools) -> Floats: ...

    def score(self, query: Query) -> Floats:
        return self.score_among(query, np.ones(self.n_items, bool))


class ChooserLeaf(Leaf):
    def rank(self, query: Query, allowed: Bools, count: int) -> Ranking:
        assert isinstance(self.model, Chooser)
        scores = self.model.score_among(query, allowed)
        items = top(scores, allowed, count)
        return Ranking(items, scores[items], np.full(len(items), self.number, np.int32))
