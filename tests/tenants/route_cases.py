def tenant(shop, rival):
    rival.ok("PATCH", "tenant", {"currency": "eur"})
    assert (shop.ok("GET", "tenant")["currency"], rival.ok("GET", "tenant")["currency"]) == ("USD", "EUR")


def keys(shop, rival):
    created = shop.ok("POST", "keys")
    assert created["id"] not in [key["id"] for key in rival.ok("GET", "keys")["keys"]]
    assert shop.call("GET", "tenant", key=created["key"]).json()["slug"] == "shop"


def key(shop, rival):
    path = f"keys/{shop.ok('POST', 'keys')['id']}"
    assert rival.call("DELETE", path).json() == rival.call("DELETE", "keys/999999").json()
    assert shop.ok("DELETE", path)["revoked"]


def audit(shop, rival):
    shop.ok("PATCH", "tenant", {"name": "Secret"})
    assert "Secret" in str(shop.ok("GET", "audit"))
    assert "Secret" not in str(rival.ok("GET", "audit"))


def signing_secret(shop, rival):
    own = shop.ok("GET", "signing-secret")
    assert own != rival.ok("GET", "signing-secret") != rival.ok("POST", "signing-secret")
    assert shop.ok("GET", "signing-secret") == own


CASES = {
    "api/v1/signing-secret": signing_secret,
    "api/v1/tenant": tenant,
    "api/v1/keys": keys,
    "api/v1/keys/<int:key_id>": key,
    "api/v1/audit": audit,
}
