import pytest

from tests.shops import reco

TEA = {
    "id": "a/b 🍵",
    "title": 'Tea, "green"',
    "group": "tea",
    "price": 4.5,
    "available": False,
    "categories": ["Tea", "Gifts"],
    "url": "https://shop.example/tea",
    "image": "/tea.jpg",
    "attributes": {"brand": "Acme", "grams": 50, "devices": ["a", "b"], "organic": True},
    "created": "2024-01-01T00:00:00+00:00",
}


@pytest.mark.parametrize("count", [1, 300], ids=["small batch", "bulk load"])
def test_items_come_back_as_they_were_sent(shop, rival, count):
    items = [TEA | {"id": f"{TEA['id']}{number}"} for number in range(count)]

    assert shop.add("items", *items)["added"] == count
    assert shop.add("items", *items)["unchanged"] == count

    assert shop.export("items") == items
    assert rival.export("items") == []


def test_omitted_fields_stay_and_null_clears(shop, rival):
    shop.add("items", TEA)
    rival.add("items", TEA)

    receipt = shop.add("items", {"id": TEA["id"], "price": 5, "image": None, "attributes": {"grams": None, "new": 1}})

    assert receipt["changed"] == 1
    attributes = {"brand": "Acme", "devices": ["a", "b"], "organic": True, "new": 1}
    expected = TEA | {"price": 5, "attributes": attributes}
    del expected["image"]
    assert shop.export("items") == [expected]
    assert rival.export("items") == [TEA]


@pytest.mark.parametrize(
    "change",
    [{"price": -1}, {"url": "javascript:alert(1)"}, {"attributes": {"a": {"b": 1}}}, {"titel": "x"}, {"id": ""}],
)
def test_a_bad_item_is_named_and_the_rest_are_kept(shop, change):
    receipt = shop.ok("POST", "items", {"items": [TEA | change, {"id": "jam"}]})

    assert receipt["problems"][0]["field"].startswith(next(iter(change)))
    assert [item["id"] for item in shop.export("items")] == ["jam"]


def test_consent_is_by_channel_and_the_newest_answer_wins(shop):
    def consent_after(**fields):
        shop.add("customers", {"id": "ann", **fields})
        return shop.ok("GET", "customers", id="ann")["consent"]

    assert consent_after(email=" Ann@Example.com") == {}
    assert consent_after(consent=False, consent_time="2024-06-01") == {"email": False}
    assert consent_after(consent=True, consent_time="2024-01-01") == {"email": False}
    assert consent_after(consent={"sms": True}) == {"email": False, "sms": True}
    assert consent_after(consent=None) == {"email": False, "sms": False}
    assert shop.export("customers")[0]["email"] == "ann@example.com"


def test_an_undated_file_cannot_bring_back_consent_that_was_withdrawn_by_api(shop, tmp_path):
    def import_answer(word):
        (tmp_path / "customers.csv").write_text(
            f"id,email,consent\nann,a@example.com,{word}\nbob,b@example.com,{word}\n"
        )
        assert reco("import", "shop", tmp_path / "customers.csv").code == 0
        return [customer["consent"]["email"] for customer in shop.export("customers")]

    assert import_answer("no") == [False, False]
    shop.add("customers", {"id": "ann", "consent": False})
    assert import_answer("yes") == [False, True]
