import pytest


@pytest.fixture
def teashop(shop, rival):
    rival.buy({"ann": "jam honey nails", "bob": "nails tea"})
    rival.recommender()
    shop.add(
        "items",
        {
            "id": "tea",
            "title": "Tea",
            "price": 5,
            "categories": ["Drinks"],
            "attributes": {"vendor": "Acme", "devices": ["a"]},
        },
        {"id": "jam", "title": "Jam", "price": 3, "attributes": {"vendor": "Acme", "devices": ["a", "b"]}},
        {"id": "honey", "title": "Honey", "price": 8, "attributes": {"vendor": "Bee", "devices": ["b"]}},
        {"id": "cola", "title": "Cola", "price": 1, "categories": ["Drinks"]},
        {"id": "mug-red", "title": "Red mug", "group": "mug", "price": 9},
        {"id": "mug-blue", "title": "Blue mug", "group": "mug", "price": 7},
        {"id": "unsold", "title": "Unsold"},
    )
    shop.buy(
        {
            "ann": "tea",
            "bob": "tea jam honey",
            "cat": "tea jam",
            "dan": "mug-red cola",
            "eve": "mug-red",
            "fay": "mug-blue",
            "gus": "mug-red",
        }
    )
    shop.recommender(settings={"segment_weight": 0})
    return shop
