from typing import Any, Literal

import numpy as np
from pydantic import Field

from recsys.engine.findings import table
from recsys.engine.model import Arrays, nest, unnest
from recsys.engine.offers import logit, specifying, wording
from recsys.engine.offers.config import OfferConfig
from recsys.engine.offers.model import OfferModel, flags_of, with_nothing
from recsys.engine.offers.occasions import Occasions
from recsys.engine.offers.variables import HABITS, Situations


class TwoStageConfig(OfferConfig):
    first: Literal["whether", "category"] = Field("whether", description="What the first stage decides.")


class TwoStage(OfferModel[TwoStageConfig]):
    """A logit among groups of products and nothing, then one within each group. For `whether`, all are one group.

    The threshold is for the group. Only the likeliest group's products are offered, each scored by its own chance.
    """

    config_type = TwoStageConfig

    def __init__(self, config: TwoStageConfig, arrays: Arrays, n_items: int) -> None:
        super().__init__(config, arrays, n_items)
        self.first, self.second = unnest("first", self.learnt), unnest("second", self.learnt)

    @classmethod
    def learn(cls, occasions: Occasions, config: TwoStageConfig) -> Arrays:
        categories = [occasions.data.products.categories[product] for product in occasions.layout.products.tolist()]
        labels = ["any product" if config.first == "whether" else own[0] if own else "the rest" for own in categories]
        names = list(dict.fromkeys(labels))
        member = np.array(labels)[:, None] == np.array(names)
        chosen, weight = occasions.chosen, occasions.weight
        learnt = {"names": np.array(names), "member": member, "sales": weight @ chosen + 0.5}

        groups, of_groups = _grouped(occasions.situations, learnt), chosen @ member
        rows, group = np.nonzero(of_groups)
        within, share = occasions.situations.at(rows), of_groups[rows, group]
        within = within._replace(available=within.available & member.T[group])
        given = specifying.named(config.variables, occasions) if config.variables else None
        taken, bases = chosen[rows] * member.T[group] / share[:, None], member.argmax(axis=0).tolist()
        second = specifying.estimate(within, taken, weight[rows] * share, bases, given)

        if occasions.has_nothing:
            groups, of_groups = with_nothing(groups, of_groups)
        given = given and list(dict.fromkeys(effect._replace(alternative=logit.EVERY) for effect in given))
        first = specifying.estimate(groups, of_groups, weight, [len(names) if occasions.has_nothing else 0], given)
        return learnt | nest("first", first) | nest("second", second)

    def chances(self, situations: Situations) -> np.ndarray:
        member, groups = self.learnt["member"], _grouped(situations, self.learnt)
        if len(self.first["constants"]) > member.shape[1]:
            groups, _ = with_nothing(groups)
        of_groups = logit.shares(logit.utilities(self.first, groups.traits, groups.terms), groups.available)
        utility = logit.utilities(self.second, situations.traits, situations.terms)
        chances = np.zeros(utility.shape)
        for group, own in enumerate(member.T):
            chances[:, own] = of_groups[:, [group]] * logit.shares(utility[:, own], situations.available[:, own])
        return chances

    def offers(self, chances: np.ndarray, threshold: float) -> np.ndarray:
        of_groups = chances @ self.learnt["member"]
        best = self.learnt["member"].T[of_groups.argmax(axis=1)]
        return np.asarray(chances * best * (of_groups.max(axis=1, keepdims=True) >= threshold - 1e-9))

    def explain(self, occasions: Occasions) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        names, flags = (self.layout.trait_names(occasions.names), self.layout.term_names), flags_of(occasions)
        member, groups = self.learnt["member"], [*self.learnt["names"].tolist(), wording.NOTHING]
        first = wording.coefficients(self.first, names, flags, groups, [groups[-occasions.has_nothing]] * len(groups))
        leaders = [occasions.names[at] for at in member.argmax(axis=0)[member.argmax(axis=1)]]
        second = wording.coefficients(self.second, names, flags, occasions.names, leaders)
        title = "First, whether they buy" if self.config.first == "whether" else "First, which category"
        note = "A price or a promotion here is the average over the products, weighted by their sales."
        if len(self.first["constants"]) == 1:
            first, note = iter(()), "Something was bought at every occasion, so this stage has nothing to decide."
        return [
            table("first_stage", title, note, wording.COEFFICIENTS, first),
            table("second_stage", "Then, which product", "Learnt from buyers alone.", wording.COEFFICIENTS, second),
        ], {}


def _grouped(situations: Situations, learnt: Arrays) -> Situations:
    """A group's habits are its products' summed. Its other terms are their averages, under weights that never move."""
    traits, terms, available = situations
    member, split = learnt["member"].T.astype(np.float32), terms.shape[2] - len(HABITS)
    weights = (available * learnt["sales"]).astype(np.float32)[:, :, None]
    totals = member @ weights
    averages = member @ (terms[:, :, :split] * weights) / np.maximum(totals, 1e-9)
    habits = member @ (terms[:, :, split:] * available[:, :, None])
    return Situations(traits, np.concatenate([averages, habits], axis=2), totals[:, :, 0] > 0)
