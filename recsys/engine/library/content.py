from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from recsys.engine.compiled import Floats, Ints
from recsys.engine.dataset import Dataset
from recsys.engine.model import Arrays, Config, Events, Memory, MemoryItems, Model, Reason, nest, unnest
from recsys.engine.query import Query
from recsys.engine.selection import top
from recsys.engine.table import Table
from recsys.engine.tags import Tagging, unit_vectors


class ContentConfig(Config):
    events: Events = "all"
    memory_days: Memory = 60
    memory_items: MemoryItems = 50
    most_tags: int = Field(100, ge=1, description="How many of those items' tags count: the weightiest.")


class Content(Model[ContentConfig]):
    """Items described alike: the cosine between their tags, with rare tags counting more. Needs no sales."""

    config_type = ContentConfig
    learns_from_events = False
    why = "Similar to {item}"

    def __init__(self, config: ContentConfig, arrays: Arrays, n_items: int) -> None:
        super().__init__(config, arrays, n_items)
        self.holders = Table(unnest("holders", arrays), n_items)
        self.every_tag = np.ones(len(arrays["holders/bounds"]) - 1, bool)
        self.tags = Table(unnest("tags", arrays), len(self.every_tag))

    @classmethod
    def fit(cls, data: Dataset, config: ContentConfig) -> Arrays:
        return _tables(data.products.tag_vectors) | nest("tagging", data.products.tagging._asdict())

    def with_arrivals(self, tags: Sequence[Sequence[str]]) -> "Content":
        """The model that a fit would give, had it seen items with these tags too."""
        tagging = Tagging(**unnest("tagging", self.arrays)).followed_by(Tagging.of(tags))
        return Content(self.config, _tables(unit_vectors(tagging.shared())), self.n_items + len(tags))

    def score(self, query: Query) -> Floats:
        taste = self.tags.spread(*query.profile(self.config.events, self.config.memory_days, self.config.memory_items))
        tags = top(taste, self.every_tag, self.config.most_tags)
        return self.holders.spread(tags, taste[tags])

    def reasons(self, query: Query, items: Ints) -> list[Reason]:
        profile = query.profile(self.config.events, self.config.memory_days, self.config.memory_items)
        return [Reason(self.why, source) for source in self.tags.closest_rows(*profile, items).tolist()]


def _tables(vectors: sp.csr_array) -> Arrays:
    return nest("tags", Table.arrays(vectors)) | nest("holders", Table.arrays(vectors.T.tocsr()))
