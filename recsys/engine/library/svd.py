import numpy as np

from recsys.engine.dataset import Dataset
from recsys.engine.factors import FactorConfig, FactorModel, busiest
from recsys.engine.model import Arrays


class Svd(FactorModel[FactorConfig]):
    """A history projected onto the main directions of all histories: truncated SVD."""

    config_type = FactorConfig

    @classmethod
    def fit(cls, data: Dataset, config: FactorConfig) -> Arrays:
        from sklearn.utils.extmath import randomized_svd

        items, matrix = busiest(data, config)
        if not len(items):
            return {"items": items, "vectors": np.zeros((0, 1), np.float32)}
        # At full rank the projection would only give the history back.
        rank = max(1, min(config.factors, min(matrix.shape) // 2))
        directions = randomized_svd(matrix, rank, n_iter=4, random_state=0)[2]
        return {"items": items, "vectors": np.ascontiguousarray(directions.T, np.float32)}
