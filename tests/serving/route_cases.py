def scorecard(shop, rival):
    shop.buy({"ann": "tea", "bob": "tea jam"})
    shop.recommender()
    assert rival.call("GET", "recommenders/home/scorecard", user="ann").status_code == 404

    rival.buy({"ann": "jam", "bob": "jam nails"})
    rival.recommender()
    assert (shop.listed(user="ann"), rival.listed(user="ann")) == (["jam"], ["nails"])


CASES = {"api/v1/recommenders/<slug:name>/scorecard": scorecard}
