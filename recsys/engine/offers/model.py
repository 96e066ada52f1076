"""What the offer models share: a few products, a chance for each, and no offer where none is likely enough."""

from abc import abstractmethod
from typing import Any, ClassVar, TypeVar

import numpy as np

from recsys.engine.choosing import Chooser
from recsys.engine.compiled import Bools, Floats, Ints
from recsys.engine.dataset import Dataset
from recsys.engine.events import BOUGHT
from recsys.engine.findings import Assessed, Findings
from recsys.engine.model import Arrays, Reason, nest, unnest
from recsys.engine.offers import assessment
from recsys.engine.offers.config import OfferConfig
from recsys.engine.offers.occasions import Occasions, occasions_of
from recsys.engine.offers.sources import LEAST_OCCASIONS
from recsys.engine.offers.variables import Layout, Situations
from recsys.engine.query import Query

C = TypeVar("C", bound=OfferConfig)


class OfferModel(Chooser[C], Assessed):
    why = "Chosen by customers like you"
    reads_stock = True
    exclusive: ClassVar[bool] = True  # Whether its chances are of one choice among the products.

    def __init__(self, config: C, arrays: Arrays, n_items: int) -> None:
        super().__init__(config, arrays, n_items)
        self.learnt = unnest("learnt", arrays)
        if self.learnt:
            self.layout = Layout(unnest("layout", arrays))

    @classmethod
    def fit(cls, data: Dataset, config: C) -> Arrays:
        occasions = occasions_of(data, config)
        return cls._fit_to(occasions, config) if len(occasions) >= LEAST_OCCASIONS else {}

    @classmethod
    def _fit_to(cls, occasions: Occasions, config: C) -> Arrays:
        return nest("layout", occasions.layout.arrays) | nest("learnt", cls.learn(occasions, config))

    @classmethod
    @abstractmethod
    def learn(cls, occasions: Occasions, config: C) -> Arrays: ...

    @abstractmethod
    def chances(self, situations: Situations) -> np.ndarray:
        """Occasions by products."""

    @abstractmethod
    def explain(self, occasions: Occasions) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """Tables of what was learnt, and figures."""

    def offers(self, chances: np.ndarray, threshold: float) -> np.ndarray:
        """Scores, from chances that are zero for what may not be shown."""
        return np.where(chances >= threshold, chances, 0)

    def score_among(self, query: Query, allowed: Bools) -> Floats:
        scores = self.no_opinion()
        if self.learnt:
            products, chances = self.layout.products, self.chances(self.layout.of_query(query))
            scores[products] = self.offers(chances * allowed[products], self.config.threshold)[0]
        return scores

    def reasons(self, query: Query, items: Ints) -> list[Reason]:
        own = set(query.history.item[query.history.kind == BOUGHT].tolist())
        return [Reason("You have chosen this before" if item in own else self.why) for item in items.tolist()]

    def assess(self, data: Dataset) -> Findings:
        occasions = occasions_of(data, self.config)
        if not self.learnt:
            return Findings(f"There are under {LEAST_OCCASIONS} occasions to learn from, so no offer is made.")

        def taught(lessons: Occasions) -> "OfferModel[C]":
            return type(self)(self.config, self._fit_to(lessons, self.config), self.n_items)

        return assessment.of(self, occasions, taught)


def flags_of(occasions: Occasions) -> set[str]:
    """The names of the variables that are a yes or a no."""
    traits, terms, _ = occasions.situations
    names = [*occasions.layout.trait_names(occasions.names), *occasions.layout.term_names]
    columns = [*traits.T, *np.moveaxis(terms, 2, 0)]
    return {
        name for name, own in zip(names, columns, strict=True) if not ((own != 0) & (own != 1) & (own == own)).any()
    }


def with_nothing(situations: Situations, chosen: np.ndarray | None = None) -> tuple[Situations, Any]:
    """With one more alternative, which is always there and has no terms."""
    traits, terms, available = situations
    count = len(traits)
    terms = np.concatenate([terms, np.zeros((count, 1, terms.shape[2]), np.float32)], axis=1)
    wider = Situations(traits, terms, np.concatenate([available, np.ones((count, 1), bool)], axis=1))
    return wider, None if chosen is None else np.column_stack([chosen, ~chosen.any(axis=1)])
