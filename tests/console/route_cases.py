from django.test import Client

from tests.shops import reco


def members_only(method, path, success):
    def check(shop, rival):
        shop.recommender(build=False)
        assert Client().generic(method, path)["Location"].startswith("/login")
        assert rival.browser().generic(method, path).status_code == 404
        assert shop.browser().generic(method, path).status_code == success

    return check


def home(shop, rival):
    assert (shop.browser().get("/")["Location"], rival.browser().get("/")["Location"]) == ("/t/shop", "/t/rival")


def login(shop, rival):
    password = reco("member", "add", "rival", "Owner@Rival.example", "--json").json()["password"]
    client = Client()
    assert client.post("/login", {"username": "OWNER@rival.example", "password": password}).status_code == 302
    assert (client.get("/t/rival").status_code, client.get("/t/shop").status_code) == (200, 404)


def logout(shop, rival):
    own, other = shop.browser(), rival.browser()
    other.post("/logout")
    assert (own.get("/t/shop").status_code, other.get("/t/rival").status_code) == (200, 302)


CASES = {
    "": home,
    "login": login,
    "logout": logout,
    "t/<slug:slug>": members_only("GET", "/t/shop", 200),
    "t/<slug:slug>/recommenders/<slug:name>": members_only("GET", "/t/shop/recommenders/home", 200),
    "t/<slug:slug>/recommenders/<slug:name>/build": members_only("POST", "/t/shop/recommenders/home/build", 302),
}
