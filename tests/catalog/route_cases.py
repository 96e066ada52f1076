def events(shop, rival):
    event = {"id": "e1", "item": "tea", "type": "view"}
    assert shop.add("events", event)["added"] == rival.add("events", event | {"item": "jam"})["added"] == 1
    assert [row["item"] for row in shop.export("events")] == ["tea"]


def records(kind):
    def check(shop, rival):
        shop.add(kind, {"id": "x", "attributes": {"a": 1}})
        assert rival.call("GET", kind, id="x").status_code == 404
        rival.add(kind, {"id": "x", "attributes": {"a": 2}})
        assert shop.ok("GET", kind, id="x")["attributes"] == {"a": 1}

    return check


CASES = {"api/v1/events": events, "api/v1/items": records("items"), "api/v1/customers": records("customers")}
