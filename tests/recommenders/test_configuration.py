import pytest

from tests.shops import reco

TEMPLATE = """
name = "mine"
title = "Mine"
description = "Neighbours, then whatever is trending."
serve = "either"

[settings.measure]
type = "choice"
description = "How."
choices = ["cosine", "pearson"]
default = "cosine"

[parts.near]
model = "item-neighbours"
measure = "$measure"

[parts.hot]
model = "trending"

[parts.either]
combine = "switching"
of = ["near", "hot"]
"""


def add_template(tmp_path, source):
    (tmp_path / "mine.toml").write_text(source)
    return reco("template", "add", tmp_path / "mine.toml", "--json")


def test_staff_add_a_template_without_code_and_recommenders_pin_its_version(shop, tmp_path):
    shop.buy({"ann": "tea", "bob": "tea jam", "cat": "mug", "dan": "mug"})
    assert (
        add_template(tmp_path, TEMPLATE).json()
        == add_template(tmp_path, TEMPLATE).json()
        == {"template": "mine", "version": 1}
    )
    shop.recommender(template="mine")
    assert add_template(tmp_path, TEMPLATE.replace('["near", "hot"]', '["hot"]')).json()["version"] == 2

    assert shop.build("home", "--force")["state"] == "succeeded"
    assert shop.listed(user="ann", limit=1) == ["jam"]
    assert shop.ok("PATCH", "recommenders/home", {"template": "mine"})["template_version"] == 2
    shop.build()
    assert shop.listed(user="ann", limit=1) == ["mug"]


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('title = "Mine"', 'titel = "Mine"', "titel"),
        ('title = "Mine"', "title = ", "line 3"),
        ('"item-neighbours"', '"item-neighbors"', "parts.near.model"),
        ('measure = "$measure"', 'mesure = "$measure"', "parts.near.mesure"),
        ('"$measure"', '"$mesure"', "parts.near.measure"),
        ('"pearson"]', '"jaccard"]', "parts.near.measure"),
        ('default = "cosine"', 'default = "sine"', "settings.measure"),
        ('["near", "hot"]', '["near", "cold"]', "parts.either.of"),
        ('["near", "hot"]', '["near", "either"]', "input to itself"),
        ('"switching"', '"weighted"', "parts.either.weights"),
        ('serve = "either"', 'serve = "neither"', "serve"),
        ('serve = "either"', 'serve = "either"\ndefaults.pad = 3', "defaults.pad"),
        ('serve = "either"', 'serve = "either"\nfilter = "price <"', "filter"),
    ],
)
def test_a_bad_template_is_refused_by_its_key(shop, tmp_path, old, new, named):
    outcome = add_template(tmp_path, TEMPLATE.replace(old, new))
    assert outcome.code == 1
    assert named in outcome.err


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"template": "for-yuo"}, "template"),
        ({"template_version": 9}, "template_version"),
        ({"name": "Home Page"}, "name"),
        ({"settings": {"mesure": "cosine"}}, "settings.mesure"),
        ({"settings": {"measure": "jaccard"}}, "settings.measure"),
        ({"settings": {"purchase_weight": -1}}, "settings.purchase_weight"),
        ({"settings": {"pad": [1]}}, "settings.pad"),
        ({"schedule": "often"}, "schedule"),
        ({"filter": "vendr != 'Acme'"}, "filter"),
        ({"filters": ""}, "filters"),
    ],
)
def test_a_bad_recommender_is_refused_by_its_field(shop, change, field):
    shop.add("items", {"id": "tea", "attributes": {"vendor": "Acme"}})
    response = shop.call("POST", "recommenders", {"name": "home", "template": "reco-classic"} | change)
    assert (response.status_code, response.json()["field"]) == (400, field)
    assert shop.ok("GET", "recommenders") == {"recommenders": []}


def test_each_edit_is_a_version_that_can_be_restored(shop):
    first = reco(
        "recommender", "create", "shop", "home", "--template", "reco-classic", "--set", "measure=Pearson", "--json"
    ).json()
    reco("recommender", "edit", "shop", "home", "--set", "agreement=0.5", "--set", "measure=", "--filter", "price < 5")
    second = shop.ok("PATCH", "recommenders/home", {"filter": "price < 5"})

    restored = shop.ok("POST", "recommenders/home/versions/1/restore")

    assert (first["settings"]["measure"], first["schedule"]) == ("pearson", "daily")
    assert (second["version"], second["settings"]["measure"], second["settings"]["agreement"]) == (2, "auto", 0.5)
    assert (restored["version"], restored["settings"], restored["filter"]) == (3, first["settings"], "")
    assert [each["version"] for each in shop.ok("GET", "recommenders/home/versions")["versions"]] == [3, 2, 1]
    assert shop.call("POST", "recommenders", {"name": "home", "template": "trending"}).status_code == 409
