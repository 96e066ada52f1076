def owner_only(path, *methods):
    def check(shop, rival):
        build = shop.recommender(template="top-sellers")["id"]
        for method in methods:
            foreign = rival.call(method, path.format(build=build))
            assert (foreign.status_code, foreign.json()["code"]) == (404, "not_found")
            shop.ok(method, path.format(build=build))

    return check


def templates(shop, rival):
    shop.recommender(settings={"category": "Secret"}, build=False)
    assert "Secret" not in str(rival.ok("GET", "templates"))


def recommenders(shop, rival):
    shop.recommender(build=False)
    assert rival.ok("GET", "recommenders") == {"recommenders": []}
    rival.recommender(template="top-sellers", build=False)
    assert [each["template"] for each in shop.ok("GET", "recommenders")["recommenders"]] == ["reco-classic"]


def build(shop, rival):
    rival.recommender(template="top-sellers")  # The same name, so that only the build's id is foreign.
    owner_only("recommenders/home/builds/{build}", "GET")(shop, rival)


def rules(shop, rival):
    shop.recommender(build=False)
    assert rival.call("POST", "recommenders/home/rules", {"kind": "floor", "score": 1}).status_code == 404
    assert shop.ok("POST", "recommenders/home/rules", {"kind": "floor", "score": 2})["version"] == 2


ONE = "api/v1/recommenders/<slug:name>"
CASES = {
    "api/v1/templates": templates,
    "api/v1/recommenders": recommenders,
    ONE: owner_only("recommenders/home", "GET", "PATCH", "DELETE"),
    f"{ONE}/rules": rules,
    f"{ONE}/versions": owner_only("recommenders/home/versions", "GET"),
    f"{ONE}/versions/<int:version>/restore": owner_only("recommenders/home/versions/1/restore", "POST"),
    f"{ONE}/builds": owner_only("recommenders/home/builds", "GET", "POST"),
    f"{ONE}/builds/<int:build_id>": build,
}
