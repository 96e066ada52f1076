"""Items that have arrived since the build. Until the next one, only their descriptions can speak for them."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from recsys.engine.combine.learned import Learned
from recsys.engine.combine.weighted import Weighted
from recsys.engine.compiled import Bools
from recsys.engine.library.content import Content
from recsys.engine.part import DEPTH, Combiner, Leaf, Part, Ranking
from recsys.engine.pipeline import Pipeline
from recsys.engine.query import Query


class _Fitted(Part):
    """A part that knows only the fitted items, among parts that know the arrivals too."""

    def __init__(self, part: Part, n_items: int) -> None:
        self.part, self.n_items = part, n_items

    def rank(self, query: Query, allowed: Bools, count: int) -> Ranking:
        return self.part.rank(query.within(self.n_items), allowed[: self.n_items], count)


class _Fair(Part):
    """In a blend, an arrival would lose to every item that has sold, for want of the parts that cannot know it.

    So the best description among them all is worth the blend's best score, and an arrival gets its share of that.
    """

    def __init__(self, blend: Part, content: Part, n_items: int) -> None:
        self.blend, self.content, self.n_items = blend, content, n_items

    def rank(self, query: Query, allowed: Bools, count: int) -> Ranking:
        blended, alike = self.blend.rank(query, allowed, count), self.content.rank(query, allowed, max(count, DEPTH))
        if not len(blended.items) or alike.items.max(initial=0) < self.n_items:
            return blended
        lifted = alike._replace(scores=alike.scores / alike.scores[0] * blended.scores[0])
        both = Ranking.join([lifted.at(alike.items >= self.n_items), blended])
        both = both.at(np.argsort(-both.scores, kind="stable"))
        return both.at(np.sort(np.unique(both.items, return_index=True)[1])[:count])


def _reads_descriptions(part: Part) -> bool:
    """A learned ranker needs more of an item than its description."""
    if isinstance(part, Combiner):
        return not isinstance(part, Learned) and any(map(_reads_descriptions, part.parts))
    return isinstance(part, Leaf) and isinstance(part.model, Content)


def takes_arrivals(pipeline: Pipeline) -> bool:
    return _reads_descriptions(pipeline.parts[pipeline.plan.serve])


def with_arrivals(pipeline: Pipeline, tags: Sequence[Sequence[str]]) -> Pipeline:
    """A pipeline with one more item for each list of tags."""
    grown = copy(pipeline)
    grown.n_items, grown.leaves = pipeline.n_items + len(tags), list(pipeline.leaves)

    def grow(part: Part) -> Part:
        if not _reads_descriptions(part):
            return _Fitted(part, pipeline.n_items)
        part = copy(part)
        if isinstance(part, Combiner):
            part.parts = [grow(each) for each in part.parts]
            if isinstance(part, Weighted):
                for each, weight in zip(part.parts, part.config.weights, strict=True):
                    if weight and isinstance(each, Leaf):
                        return _Fair(part, each, pipeline.n_items)
        elif isinstance(part, Leaf) and isinstance(part.model, Content):
            part.model = part.model.with_arrivals(tags)
            grown.leaves[part.number] = part
        return part

    grown.parts = {name: _Fitted(part, pipeline.n_items) for name, part in pipeline.parts.items()}
    grown.parts[pipeline.plan.serve] = grow(pipeline.parts[pipeline.plan.serve])
    return grown
