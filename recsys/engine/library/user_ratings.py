import numpy as np
import scipy.sparse as sp

from recsys.engine import similarity
from recsys.engine.compiled import Floats, Ints
from recsys.engine.model import Arrays, nest, unnest
from recsys.engine.query import Query
from recsys.engine.ratings import RatingConfig, RatingModel
from recsys.engine.selection import top
from recsys.engine.table import Table


class UserRatings(RatingModel):
    """Predicts a rating from those of the customers who rate most like this one."""

    why = "Rated well by customers with your taste"

    def __init__(self, config: RatingConfig, arrays: Arrays, n_items: int) -> None:
        super().__init__(config, arrays, n_items)
        self.rows, given = np.arange(len(arrays["total"])), unnest("given", arrays)
        self.raters, self.given = Table(unnest("raters", arrays), len(self.rows)), Table(given, n_items)
        self.has_rated = Table(given | {"weights": np.ones_like(given["weights"])}, n_items)
        self.others = similarity.Comparison(
            config.measure, similarity.Moments(arrays["total"], arrays["squares"], n_items)
        )

    @classmethod
    def learn(cls, residuals: sp.csr_array, config: RatingConfig) -> Arrays:
        raters = residuals.T.tocsr()
        moments = similarity.Moments.of_columns(raters)
        tables = nest("raters", Table.arrays(raters)) | nest("given", Table.arrays(residuals))
        return tables | {"total": moments.total, "squares": moments.squares}

    def evidence(self, query: Query, items: Ints, residuals: Floats) -> tuple[Floats, Floats]:
        agreement = self.raters.spread(items, residuals)
        likeness = self.others.to(residuals, agreement)
        nearest = top(likeness, (self.rows != query.customer) & (agreement > 0), self.config.neighbours)
        return self.given.spread(nearest, likeness[nearest]), self.has_rated.spread(nearest, likeness[nearest])
