def sets(shop, rival):
    shop.add("vectors", {"id": "tea", "vector": [1, 2]})
    assert rival.ok("GET", "vectors") == {"sets": []}
    assert rival.call("DELETE", "vectors", set="default").status_code == 404
    assert rival.add("vectors", {"id": "tea", "vector": [1, 2, 3]})["added"] == 1
    rival.ok("DELETE", "vectors", set="default", id="tea")
    assert shop.ok("GET", "vectors") == {"sets": [{"set": "default", "vectors": 1, "dimensions": 2}]}


def files(shop, rival):
    shop.add("items", {"id": "tea"})
    assert shop.ok("POST", "vectors/file", "tea,1,2\n")["unknown_items"] == 0
    receipt = rival.ok("POST", "vectors/file", "tea,1,2\n")
    assert (receipt["added"], receipt["unknown_items"]) == (1, 1)


CASES = {"api/v1/vectors": sets, "api/v1/vectors/file": files}
