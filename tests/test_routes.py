"""Every route has a second-tenant case, in its app's `route_cases.py`: CASES maps the route to a check(shop, rival)."""

import re
from importlib import import_module
from pathlib import Path

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver

CASES = {
    route: check
    for path in sorted(Path(__file__).parent.glob("*/route_cases.py"))
    for route, check in import_module(f"tests.{path.parent.name}.route_cases").CASES.items()
}


def routes(patterns=None, prefix=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            yield prefix + str(pattern.pattern), pattern.callback


def test_every_route_has_a_second_tenant_case():
    assert {route for route, _ in routes()} == CASES.keys()


@pytest.mark.parametrize("route", CASES)
def test_another_tenant_gets_nothing(route, shop, rival):
    CASES[route](shop, rival)


def test_every_keyed_route_refuses_a_missing_or_wrong_key(shop):
    keyed = [
        (route, view.cls)
        for route, view in routes()
        if getattr(getattr(view, "cls", None), "authentication_classes", None)
    ]
    assert len(keyed) > 10
    for route, view in keyed:
        for method in {"get", "post", "patch", "put", "delete"} & set(dir(view)):
            for key in ("", "Bearer nonsense", f"Bearer {shop.secret_key[:-4]}0000"):
                response = Client().generic(method, "/" + re.sub("<[^>]+>", "1", route), headers={"Authorization": key})
                assert (response.status_code, response["Content-Type"]) == (401, "application/problem+json"), route
