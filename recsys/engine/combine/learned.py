from collections.abc import Sequence
from typing import Annotated, Any, Final, Self

import numpy as np
from pydantic import Field, model_validator

from recsys.engine.compiled import Bools, Floats, Grid, Ints, serving_kernel
from recsys.engine.dataset import Dataset
from recsys.engine.metrics import ideal_gain
from recsys.engine.model import Arrays
from recsys.engine.part import NOTHING, Combiner, CombinerConfig, Leaf, Part, Ranking
from recsys.engine.query import Query
from recsys.engine.ranker import features, network
from recsys.engine.ranker.item_features import ITEM, item_features
from recsys.engine.selection import top

_SAMPLED: Final = 60  # Unwanted candidates kept in a lesson, at least.
_TAGS_AT: Final = features.OWN + features.CUSTOMER + ITEM
_SIGNALS_AT: Final = _TAGS_AT + features.TAGS


class LearnedConfig(CombinerConfig):
    candidates: tuple[Annotated[int, Field(ge=0, le=1000)], ...] = Field(description="How many each model proposes.")
    weights: tuple[Annotated[float, Field(ge=0)], ...] = Field(description="The blend that learning starts from.")
    hidden: int = Field(32, ge=1, le=256, description="The size of the network's hidden layer.")

    @model_validator(mode="after")
    def _one_entry_a_part(self) -> Self:
        if not len(self.candidates) == len(self.weights) == len(self.of):
            raise ValueError("candidates and weights must each have one entry for each part in `of`")
        return self


class Learned(Combiner[LearnedConfig]):
    """The models propose candidates, and a network orders them by the models' scores and what is known of the
    item and the customer. An item's score is its share of the candidates' combined odds."""

    config_type = LearnedConfig

    def __init__(self, config: LearnedConfig, parts: Sequence[Part], arrays: Arrays) -> None:
        super().__init__(config, parts, network.untrained(_blend(config)) | arrays)
        leaves = [part for part in parts if isinstance(part, Leaf)]
        self.models = [leaf.model for leaf in leaves]
        self.numbers = np.array([leaf.number for leaf in leaves], np.int32)
        self.weights = np.array(config.weights, np.float32)[:, None] + np.float32(1e-3)
        self.tags = arrays["tag_bounds"], arrays["tags"], arrays["tag_shares"]

    @classmethod
    def fit(cls, data: Dataset, config: Any) -> Arrays:
        tags = data.products.tags
        heat = np.bincount(data.events.item, data.weights("all", 120), data.n_items)
        return {
            "items": item_features(data),
            "tag_bounds": tags.indptr.astype(np.int32),
            "tags": tags.indices.astype(np.int32),
            "tag_shares": (tags.T @ heat / (heat.sum() + 1e-9)).astype(np.float32),
        }

    @staticmethod
    def train(lessons: Sequence[network.Lesson], config: Any) -> Arrays:
        return network.train(lessons, _blend(config), config.hidden)

    def _propose(self, query: Query, allowed: Bools) -> tuple[Ints, list[tuple[Floats, Ints]]]:
        opinions = []
        for model, count in zip(self.models, self.config.candidates, strict=True):
            scores = model.score(query)
            opinions.append((scores, top(scores, allowed, count or 1)))
        return _united(np.concatenate([proposed for _, proposed in opinions]), len(allowed)), opinions

    def _describe(self, query: Query, items: Ints, opinions: list[tuple[Floats, Ints]]) -> Grid:
        grid = np.empty((_SIGNALS_AT + 2 * len(opinions), len(items)), np.float32)
        features.history_features(*query.history[:4], query.now, items, self.arrays["items"], grid[:_TAGS_AT])
        lasting, lately = query.profile("all", 120, 200), query.profile("all", 14, 50)
        features.tag_features(*self.tags, *lasting, *lately, items, grid[_TAGS_AT:_SIGNALS_AT])
        for at, (scores, proposed) in enumerate(opinions):
            _signal_features(scores, proposed, items, grid, _SIGNALS_AT + 2 * at)
        return grid

    def lesson(self, query: Query, allowed: Bools, wanted: Ints, random: np.random.Generator) -> network.Lesson | None:
        query = query.anchors_as_history()
        if not len(query.history.item):
            return None
        items, opinions = self._propose(query, allowed)
        is_wanted = (items[:, None] == wanted).any(axis=1)
        found, others = items[is_wanted], items[~is_wanted]
        if not len(found) or not len(others):
            return None
        sampled = random.permutation(others)[: max(_SAMPLED, 2 * len(found))]
        rows = self._describe(query, np.concatenate([found, sampled]), opinions).T
        return network.Lesson(rows, len(found), len(others) / len(sampled), 1 / ideal_gain(len(wanted)))

    def rank(self, query: Query, allowed: Bools, count: int) -> Ranking:
        query = query.anchors_as_history()
        if not len(query.history.item):
            return NOTHING
        items, opinions = self._propose(query, allowed)
        if not len(items):
            return NOTHING
        grid = self._describe(query, items, opinions)
        best, shares = _shares(network.scores(self.arrays, grid), count)
        # Credit goes to the model that rates the item highest, against its own best.
        credit = (np.exp2(grid[_SIGNALS_AT::2, best]) - 1) * self.weights
        return Ranking(items[best], shares, self.numbers[credit.argmax(axis=0)])


def _blend(config: LearnedConfig) -> Floats:
    blend = np.zeros(_SIGNALS_AT + 2 * len(config.of), np.float32)
    blend[_SIGNALS_AT::2] = config.weights
    return blend


@serving_kernel
def _united(items: Ints, n_items: int) -> Ints:
    seen, united, count = np.zeros(n_items, np.bool_), np.empty(len(items), np.int32), 0
    for item in items:
        united[count] = item
        count += not seen[item]
        seen[item] = True
    return united[:count]


@serving_kernel
def _signal_features(scores: Floats, proposed: Ints, items: Ints, grid: Grid, row: int) -> None:
    """A model's score against its best for this customer, and how high that best is."""
    best = scores[proposed[0]] if len(proposed) else np.float32(np.inf)
    for at in range(len(items)):
        grid[row, at] = max(16 * (scores[items[at]] / best), -16)
        grid[row + 1, at] = 1000 * best if len(proposed) else 0
    features.compress(grid[row : row + 2])


@serving_kernel
def _shares(logits: Floats, count: int) -> tuple[Ints, Floats]:
    odds, highest, total = np.empty(len(logits), np.float32), -np.inf, 0.0
    for logit in logits:
        highest = max(highest, float(logit))
    for at in range(len(logits)):
        odds[at] = np.exp(max(logits[at] - highest, -60))
        total += odds[at]
    best = top(odds, np.ones(len(odds), np.bool_), count)
    shares = np.empty(len(best), np.float32)
    for at in range(len(best)):
        shares[at] = odds[best[at]] / total
    return best, shares
