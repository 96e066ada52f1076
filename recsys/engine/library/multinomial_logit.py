from typing import Any

import numpy as np
from pydantic import Field

from recsys.engine.findings import table
from recsys.engine.model import Arrays
from recsys.engine.offers import logit, specifying, wording
from recsys.engine.offers.config import OfferConfig, places_named
from recsys.engine.offers.model import OfferModel, flags_of, with_nothing
from recsys.engine.offers.occasions import Occasions
from recsys.engine.offers.variables import Situations


class MultinomialConfig(OfferConfig):
    base: str | None = Field(
        None, description="What constants are measured from. If unset: nothing, or the top seller."
    )


class MultinomialLogit(OfferModel[MultinomialConfig]):
    """One choice among the products and, if anyone has made it, that of buying nothing."""

    config_type = MultinomialConfig

    @classmethod
    def learn(cls, occasions: Occasions, config: MultinomialConfig) -> Arrays:
        situations, chosen, products = occasions.situations, occasions.chosen, occasions.layout.products.tolist()
        if occasions.has_nothing:
            situations, chosen = with_nothing(situations, chosen)
        base = len(products) if occasions.has_nothing else 0
        if config.base:
            base = places_named(config.base.strip(), occasions.data.products, products, "base")[0]
        given = specifying.named(config.variables, occasions) if config.variables else None
        return specifying.estimate(situations, chosen, occasions.weight, [base], given) | {"base": np.array([base])}

    def chances(self, situations: Situations) -> np.ndarray:
        count = len(self.layout.products)
        traits, terms, available = with_nothing(situations)[0] if len(self.learnt["constants"]) > count else situations
        return logit.shares(logit.utilities(self.learnt, traits, terms), available)[:, :count]

    def explain(self, occasions: Occasions) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        choices, likelihood = [*occasions.names, wording.NOTHING], self.learnt["log_likelihood"].item()
        names = self.layout.trait_names(occasions.names), self.layout.term_names
        bases = [choices[self.learnt["base"].item()]] * len(choices)
        rows = wording.coefficients(self.learnt, names, flags_of(occasions), choices, bases)
        note = f"Fitted to all the occasions, with a log-likelihood of {likelihood:,.3f}."
        found = table("coefficients", "What drives the choice", note, wording.COEFFICIENTS, rows)
        return [found], {"log_likelihood": round(likelihood, 6)}
