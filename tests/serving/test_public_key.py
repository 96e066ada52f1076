import pytest
from django.test import Client

from tests.shops import reco, sign

SCORECARD = "recommenders/home/scorecard"


def public(shop, path, **body):
    return shop.call("POST", path, body, key=shop.public_key)


def listed(shop, **request):
    return [entry["item"] for entry in public(shop, SCORECARD, **request).json()["items"]]


def token(shop, user, seconds=3600):
    return sign(shop.ok("GET", "signing-secret")["secret"], user, seconds)


def refusal(response):
    return response.status_code, response.json()["code"]


def test_naming_a_customer_needs_their_own_fresh_token(teashop, rival):
    good, view = token(teashop, "ann"), [{"user": "ann", "item": "jam", "type": "view"}]
    assert listed(teashop, token=good) == listed(teashop, token=good, user="ann") == teashop.listed(user="ann")

    wrong = [token(teashop, "bob"), token(rival, "ann"), token(teashop, "ann", -5), token(teashop, "ann", 10**6), "x"]
    for bad in (None, *wrong, token(teashop, "bob").replace(".bob", ".ann")):
        expected = 403, "bad_token" if bad else "token_needed"
        assert refusal(public(teashop, SCORECARD, user="ann", token=bad)) == expected
        assert refusal(public(teashop, "events", events=view, token=bad)) == expected
        assert refusal(public(teashop, "logins", user="ann", session="s", token=bad)) == expected
        assert (
            refusal(public(teashop, "scorecards", user="ann", token=bad, scorecards=[{"recommender": "home"}]))
            == expected
        )
    assert public(teashop, "events", events=view, token=good).json()["added"] == 1
    reco("key", "signing-secret", "shop", "--rotate")
    assert refusal(public(teashop, SCORECARD, token=good)) == (403, "bad_token")


def test_a_session_is_the_visitors_until_login_and_then_needs_the_token(teashop):
    dismissal = [{"session": "s", "item": "jam", "type": "dismiss"}]
    public(teashop, "events", events=dismissal)
    assert "jam" not in listed(teashop, session="s")
    assert "jam" in teashop.listed(user="ann")

    assert public(teashop, "logins", session="s", token=token(teashop, "ann")).status_code == 204

    assert "jam" not in teashop.listed(user="ann")
    assert listed(teashop, session="s") == listed(teashop) != teashop.listed(session="s")
    assert listed(teashop, session="s", token=token(teashop, "eve")) == teashop.listed(user="eve")
    assert public(teashop, "events", events=dismissal).json()["field"] == "events.0.session"


def test_a_browser_cannot_sell_price_or_add_items(teashop):
    before = teashop.export("items"), teashop.export("events")
    view = {"session": "s", "item": "jam", "type": "view"}
    for type in ("purchase", "rating", "return", "own"):
        assert refusal(public(teashop, "events", events=[view | {"type": type}])) == (403, "secret_key_needed")
    for extra in ({"item": "new"}, {"price": 0.1}, {"id": "1001-1"}, {"order": "1"}, {"time": "2020-01-01T00:00"}):
        assert public(teashop, "events", events=[view | extra]).json()["field"] == f"events.0.{next(iter(extra))}"
    assert (teashop.export("items"), teashop.export("events")) == before

    receipt = public(
        teashop, "events", events=[view | {"item": "new"}, view | {"item": "mug"}, view | {"session": "\0"}]
    )
    assert [problem["index"] for problem in receipt.json()["problems"]] == [0, 2]
    assert (teashop.export("items"), teashop.export("events")[-1]["item"]) == (before[0], "mug-red")


def test_browser_events_are_rate_limited_for_each_address_and_tenant(teashop, rival, settings):
    settings.BROWSER_EVENTS_A_MINUTE = 3
    view = {"item": "jam", "type": "view"}

    def send(shop, address):
        headers = {"Authorization": f"Bearer {shop.public_key}"}
        body = {"events": [view, view]}
        return Client().post("/api/v1/events", body, "application/json", headers=headers, REMOTE_ADDR=address)

    refused = next(answer for answer in (send(teashop, "10.0.0.1") for _ in range(4)) if answer.status_code != 200)
    assert (refused.status_code, 0 < int(refused["Retry-After"]) <= 60) == (429, True)
    assert send(teashop, "10.0.0.2").status_code == send(rival, "10.0.0.1").status_code == 200
    assert refusal(public(teashop, "events", events=[view] * 51)) == (400, "too_large")


@pytest.mark.parametrize(
    "probe",
    [
        {"filter": "vendor == 'Acme'"},
        {"filter": "viewed.vendor == 'Acme'", "items": ["tea"]},
        {"filter": "customer.vendor == 1"},
        {"fields": ["vendor"]},
    ],
)
def test_a_private_attribute_looks_like_a_missing_one(teashop, probe):
    teashop.call("POST", SCORECARD, probe)  # What a secret key was allowed must not be remembered for a public one.
    private = public(teashop, SCORECARD, **probe)
    missing = public(teashop, SCORECARD, **{name: misspelt(value) for name, value in probe.items()})
    assert refusal(private) == (403, "private_attribute")
    assert private.content.replace(b"vendor", b"vendoz") == missing.content


def misspelt(value):
    return [misspelt(part) for part in value] if isinstance(value, list) else value.replace("vendor", "vendoz")


def test_published_attributes_and_stored_rules_work_without_giving_more_away(teashop):
    reco("tenant", "edit", "shop", "--public-attributes", "vendor")
    card = public(teashop, SCORECARD, filter="vendor == 'Bee'", fields=["title", "price", "vendor"]).json()
    assert (card["items"][0]["fields"], card["currency"]) == ({"title": "Honey", "price": 8, "vendor": "Bee"}, "USD")
    assert refusal(public(teashop, SCORECARD, filter="sales_rank < 3")) == (403, "private_attribute")

    rules = [{"kind": "boost", "where": "'b' in devices", "factor": 7}]
    teashop.ok("PATCH", "recommenders/home", {"filter": "devices != null", "rules": rules})
    entries = public(teashop, SCORECARD, items=["tea"]).json()["items"]
    assert [(entry["item"], entry["score"]) for entry in entries] == [("jam", 1), ("honey", 0.5)]


def test_an_unpublished_item_shows_in_no_reason_and_no_filter(teashop):
    teashop.add("items", {"id": "tea", "title": "Secret launch", "available": False})
    assert "Secret launch" in str(teashop.scorecard(items=["tea"]))

    assert public(teashop, SCORECARD, items=["tea"]).json()["items"][0]["reason"] == "Often bought with this item"
    assert listed(teashop, items=["tea"], filter="viewed.price == 5") == listed(teashop, candidates=["tea"]) == []
    assert listed(teashop, items=["jam"], filter="viewed.price == 3")
    assert "20 tests" in public(teashop, SCORECARD, filter=" or ".join(["price > 1"] * 21)).json()["detail"]


def test_only_allowed_origins_may_use_the_public_key(teashop):
    assert teashop.ok("PATCH", "tenant", {"origins": ["Shop.Example/", "http://localhost:3000/a"]})["origins"] == [
        "https://shop.example",
        "http://localhost:3000",
    ]

    def ask(key, origin):
        answer = Client().get(f"/api/v1/{SCORECARD}", headers={"Authorization": f"Bearer {key}", "Origin": origin})
        return answer.status_code, answer.get("Access-Control-Allow-Origin")

    assert ask(teashop.public_key, "https://shop.example") == (200, "https://shop.example")
    assert ask(teashop.public_key, "https://shop.example.org") == (403, None)
    assert ask(teashop.secret_key, "https://shop.example") == (200, None)
    assert teashop.call("PATCH", "tenant", {"origins": ["*"]}).status_code == 400
    for path in ("recommenders/home/why-not", "recommenders/home/exports", "items"):
        assert refusal(public(teashop, path)) == (403, "secret_key_needed")
