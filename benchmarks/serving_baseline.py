"""The service that one would write by hand: a DRF view and serializers, the ORM, and `implicit` item neighbours.

It is given every advantage that the description allows: no middleware, kept connections, a covering index that holds
each customer's items once, prices in memory, and a log that is one line in a file. serving.py loads and runs it.
"""

import hashlib
import logging
import os
import uuid
from functools import cache
from pathlib import Path
from typing import Any

import django
import environ
import numpy as np
import pandas as pd
import scipy.sparse as sp
from django.conf import settings

HOME = Path(os.environ["BASELINE_HOME"])
settings.configure(
    SECRET_KEY="benchmark",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    USE_I18N=False,
    DATABASES={"default": environ.Env().db("DATABASE_URL") | {"CONN_MAX_AGE": None}},
    REST_FRAMEWORK={
        "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
        "UNAUTHENTICATED_USER": None,
    },
)
django.setup()

from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.db import connection, models  # noqa: E402
from django.urls import path  # noqa: E402
from implicit.nearest_neighbours import CosineRecommender  # noqa: E402
from rest_framework import authentication, exceptions, serializers  # noqa: E402
from rest_framework.request import Request  # noqa: E402
from rest_framework.response import Response  # noqa: E402
from rest_framework.views import APIView  # noqa: E402

log = logging.getLogger("scorecards")
log.addHandler(logging.FileHandler(HOME / "scorecards.log"))
log.setLevel(logging.INFO)


class ApiKey(models.Model):
    digest = models.CharField(max_length=64, unique=True)
    shop = models.CharField(max_length=50)

    class Meta:
        app_label = "baseline"


class Purchase(models.Model):
    shop = models.CharField(max_length=50)
    user = models.CharField(max_length=50)
    item = models.IntegerField()

    class Meta:
        app_label = "baseline"
        indexes = [models.Index(fields=["shop", "user", "item"], name="baseline_history")]


def load(shop: str, key: str, events: pd.DataFrame, prices: pd.Series) -> None:
    """`prices` is by item id."""
    if Purchase._meta.db_table not in connection.introspection.table_names():
        with connection.schema_editor() as editor:
            editor.create_model(ApiKey)
            editor.create_model(Purchase)
    bought = events.loc[events.type == "purchase", ["user", "item"]].dropna().drop_duplicates().sort_values("user")
    items, users = prices.index.get_indexer(bought["item"]), pd.factorize(bought.user)[0]
    ApiKey.objects.create(digest=hashlib.sha256(key.encode()).hexdigest(), shop=shop)
    with connection.cursor() as cursor:
        rows = [shop, bought.user.tolist(), items.tolist()]
        cursor.execute('INSERT INTO baseline_purchase (shop, "user", item) SELECT %s, unnest(%s), unnest(%s)', rows)
        cursor.execute("VACUUM ANALYZE")
    model = CosineRecommender(K=50)
    model.fit(sp.csr_matrix((np.ones(len(items)), (users, items)), (users.max() + 1, len(prices))), show_progress=False)
    model.save(str(HOME / f"{shop}.npz"))
    prices.rename("price").to_frame().to_parquet(HOME / f"{shop}.parquet")


@cache
def catalogue(shop: str) -> tuple[Any, list[str], dict[str, int], np.ndarray]:
    prices = pd.read_parquet(HOME / f"{shop}.parquet").price
    ids = prices.index.tolist()
    model = CosineRecommender.load(str(HOME / f"{shop}.npz"))
    return model, ids, {item: at for at, item in enumerate(ids)}, prices.to_numpy()


class KeyAuthentication(authentication.BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, str]:
        digest = hashlib.sha256(request.headers.get("Authorization", "").removeprefix("Bearer ").encode()).hexdigest()
        try:
            return None, ApiKey.objects.get(digest=digest).shop
        except ApiKey.DoesNotExist:
            raise exceptions.AuthenticationFailed from None


class Asked(serializers.Serializer):
    user = serializers.CharField(required=False)
    items = serializers.CharField(required=False)
    limit = serializers.IntegerField(default=10, min_value=1, max_value=100)
    max_price = serializers.FloatField()


class Entry(serializers.Serializer):
    item = serializers.CharField()
    rank = serializers.IntegerField()
    score = serializers.FloatField()


class ScorecardView(APIView):
    authentication_classes = [KeyAuthentication]

    def get(self, request: Request, name: str) -> Response:
        form = Asked(data=request.query_params)
        form.is_valid(raise_exception=True)
        asked, (model, ids, index, prices) = form.validated_data, catalogue(request.auth)
        history = Purchase.objects.filter(shop=request.auth, user=asked["user"]) if "user" in asked else None
        bought = [] if history is None else list(history.values_list("item", flat=True))
        wanted = 5 * asked["limit"]  # The filter comes after the cut, so ask for more.
        if "items" in asked:
            items, scores = model.similar_items(index[asked["items"]], N=wanted)
            own = {*bought, index[asked["items"]]}
        else:
            row = sp.csr_matrix((np.ones(len(bought)), bought, [0, len(bought)]), (1, len(ids)))
            (items, scores), own = model.recommend(0, row, N=wanted, recalculate_user=True), set()
        cheap = prices[items] < asked["max_price"]
        found = [each for each in zip(items[cheap].tolist(), scores[cheap].tolist(), strict=True) if each[0] not in own]
        entries = [
            {"item": ids[item], "rank": rank, "score": score}
            for rank, (item, score) in enumerate(found[: asked["limit"]], 1)
        ]
        card = uuid.uuid4().hex
        log.info("%s %s %s %s", card, name, asked.get("user"), [entry["item"] for entry in entries])
        return Response({"id": card, "items": Entry(entries, many=True).data})


urlpatterns = [path("api/v1/recommenders/<slug:name>/scorecard", ScorecardView.as_view())]
application = get_wsgi_application()
