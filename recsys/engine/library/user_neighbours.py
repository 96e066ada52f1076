import numpy as np
import scipy.sparse as sp
from pydantic import Field

from recsys.engine import similarity
from recsys.engine.compiled import Floats
from recsys.engine.dataset import Dataset
from recsys.engine.model import (
    Arrays,
    Config,
    Events,
    HalfLife,
    Memory,
    MemoryItems,
    Model,
    Neighbours,
    VoteHalfLife,
    nest,
    unnest,
)
from recsys.engine.query import Query
from recsys.engine.selection import top
from recsys.engine.table import Table


class UserNeighboursConfig(Config):
    measure: similarity.Measure = "cosine"
    events: Events = "purchases"
    neighbours: Neighbours = 50
    half_life_days: HalfLife = None
    vote_half_life_days: VoteHalfLife = None
    memory_days: Memory = None
    memory_items: MemoryItems = 200
    rarity: float = Field(0, ge=0, le=3, description="How much more a rare item in common counts than a common one.")
    most_votes: int = Field(300, ge=1, description="How many items one neighbour votes for.")
    most_customers: int = Field(50_000, ge=1, description="Only this many, the most active lately, are neighbours.")


class UserNeighbours(Model[UserNeighboursConfig]):
    """The customers with the most similar history vote with theirs. They are found anew for each request."""

    config_type = UserNeighboursConfig
    why = "Chosen by customers with a similar history"

    def __init__(self, config: UserNeighboursConfig, arrays: Arrays, n_items: int) -> None:
        super().__init__(config, arrays, n_items)
        self.rows = arrays["rows"]
        self.holders, self.votes = (
            Table(unnest("holders", arrays), len(self.rows)),
            Table(unnest("votes", arrays), n_items),
        )
        self.others = similarity.Comparison(
            config.measure, similarity.Moments(arrays["total"], arrays["squares"], n_items)
        )

    @classmethod
    def fit(cls, data: Dataset, config: UserNeighboursConfig) -> Arrays:
        histories = data.matrix(config.events, config.half_life_days)
        activity = data.matrix(config.events, 90).sum(axis=1)
        rows = np.sort(top(activity, np.diff(histories.indptr) > 1, config.most_customers))
        holders = histories[rows].T.tocsr()
        rarity = (np.log((len(rows) + 2) / (np.diff(holders.indptr) + 1)) ** config.rarity).astype(np.float32)
        holders.data *= np.repeat(rarity, np.diff(holders.indptr))
        moments = similarity.Moments.of_columns(holders)
        votes = data.matrix(config.events, config.vote_half_life_days or config.half_life_days)
        chosen = sp.csr_array((np.ones(len(rows)), rows, np.arange(len(rows) + 1)), (len(rows), data.n_rows))
        votes = similarity.strongest(similarity.Links.product(chosen, votes), config.most_votes, itself=True)
        return (
            {"rows": rows, "rarity": rarity, "total": moments.total, "squares": moments.squares}
            | nest("holders", Table.arrays(holders))
            | nest("votes", Table.arrays(votes))
        )

    def score(self, query: Query) -> Floats:
        items, weights = query.profile(self.config.events, self.config.memory_days, self.config.memory_items)
        weights = weights * self.arrays["rarity"][items]
        likeness = self.others.to(weights, self.holders.spread(items, weights))
        nearest = top(likeness, self.rows != query.customer, self.config.neighbours)
        return self.votes.spread(nearest, likeness[nearest])
