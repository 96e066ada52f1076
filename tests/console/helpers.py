import html
import re

from django.test import Client

from tenants.models import User

PASSWORD = "a long enough phrase"


def staff_browser():
    client = Client()
    client.force_login(User.objects.get_or_create(email="staff@reco.example", is_staff=True)[0])
    return client


def text(response):
    """What a reader sees."""
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", response.text)).split())


def submit(browser, path, **fields):
    response = browser.post(path, fields, follow=True)
    assert response.status_code == 200
    return text(response)


def link_in(words):
    return re.search(r"http://testserver(\S+)", words)[1]


def invite(shop, email, role="editor"):
    return link_in(submit(shop.browser(), f"/t/{shop.slug}/team", action="invite", email=email, role=role))


def accept(link):
    client = Client()
    assert client.post(link, {"password": PASSWORD}).status_code == 302
    return client


def stock(shop):
    """Top sellers, in order: tea, cup, pot."""
    shop.add(
        "items",
        {"id": "tea", "title": "Tea", "price": 4, "attributes": {"pack size": 'Big "XL"'}},
        {"id": "cup", "title": "Cup", "price": 9},
        {"id": "pot", "title": "=Pot", "price": 30},
    )
    shop.buy({"ann": "tea cup pot", "bob": "tea cup", "cy": "tea"})
    shop.recommender(template="top-sellers")
