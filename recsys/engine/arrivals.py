"""Items that have arrived since the build. Until the next one, only their descriptions can speak for them."""

from collections.abc import Sequence
from copy import copy

from recsys.engine.combine.learned import Learned
from recsys.engine.compiled import Bools
from recsys.engine.library.content import Content
from recsys.engine.part import Combiner, Leaf, Part, Ranking
from recsys.engine.pipeline import Pipeline
from recsys.engine.query import Query


class _Fitted(Part):
    """A part that knows only the fitted items, among parts that know the arrivals too."""

    def __init__(self, part: Part, n_items: int) -> None:
        self.part, self.n_items = part, n_items

    def rank(self, query: Query, allowed: Bools, count: int) -> Ranking:
        return self.part.rank(query.within(self.n_items), allowed[: self.n_items], count)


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
        elif isinstance(part, Leaf) and isinstance(part.model, Content):
            part.model = part.model.with_arrivals(tags)
            grown.leaves[part.number] = part
        return part

    grown.parts = {name: _Fitted(part, pipeline.n_items) for name, part in pipeline.parts.items()}
    grown.parts[pipeline.plan.serve] = grow(pipeline.parts[pipeline.plan.serve])
    return grown
