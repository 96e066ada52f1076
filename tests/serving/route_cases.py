from recsys.serving import impressions
from tenants import jobs


def both_serve(shop, rival):
    shop.buy({"ann": "tea", "bob": "tea jam"})
    shop.recommender()
    assert rival.call("GET", "recommenders/home/scorecard", user="ann").status_code == 404
    rival.buy({"ann": "jam", "bob": "jam nails"})
    rival.recommender()


def scorecard(shop, rival):
    both_serve(shop, rival)
    assert (shop.listed(user="ann"), rival.listed(user="ann")) == (["jam"], ["nails"])


def scorecards(shop, rival):
    both_serve(shop, rival)
    cards = rival.ok("POST", "scorecards", {"user": "ann", "scorecards": [{"recommender": "home"}]})["scorecards"]
    assert [entry["item"] for entry in cards[0]["items"]] == ["nails"]


def why_not(shop, rival):
    both_serve(shop, rival)
    causes = [each.ok("GET", "recommenders/home/why-not", user="ann", item="tea")["cause"] for each in (shop, rival)]
    assert causes == ["bought", "unknown"]


def logins(shop, rival):
    both_serve(shop, rival)
    rival.ok("POST", "logins", {"user": "ann", "session": "s"})
    assert (shop.listed(session="s"), rival.listed(session="s")) == (["tea", "jam"], ["nails"])


def logged(shop, rival):
    both_serve(shop, rival)
    card = shop.scorecard(user="ann")
    impressions.flush()
    assert [len(each.ok("GET", "impressions", id=card["id"])["scorecards"]) for each in (shop, rival)] == [1, 0]


def exports(shop, rival):
    shop.recommender(template="top-sellers")
    assert rival.call("POST", "recommenders/home/exports").status_code == 404
    export = shop.ok("POST", "recommenders/home/exports")["id"]
    jobs.work(jobs.LONG)
    for path in (f"exports/{export}", f"exports/{export}/file"):
        assert [each.call("GET", path).status_code for each in (shop, rival)] == [200, 404]


ONE = "api/v1/recommenders/<slug:name>"
CASES = {
    f"{ONE}/scorecard": scorecard,
    f"{ONE}/why-not": why_not,
    f"{ONE}/exports": exports,
    "api/v1/exports/<int:export_id>": exports,
    "api/v1/exports/<int:export_id>/file": exports,
    "api/v1/scorecards": scorecards,
    "api/v1/logins": logins,
    "api/v1/impressions": logged,
}
