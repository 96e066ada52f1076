from django.test import Client


def holds_no_tenant_data(path):
    def check(shop, rival):
        before = Client().get(path)
        shop.add("items", {"id": "secret-item"})
        shop.recommender("secret-name", build=False)
        after = Client().get(path, headers={"Authorization": f"Bearer {shop.secret_key}"})
        assert before.status_code == after.status_code == 200
        assert b"secret-item" not in after.content
        assert b"secret-name" not in after.content

    return check


CASES = {route: holds_no_tenant_data(f"/{route}") for route in ("api/v1/schema", "api/v1/docs")}
