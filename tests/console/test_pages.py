def test_a_viewer_cannot_start_a_build(shop):
    shop.recommender(schedule="manual", build=False)

    assert shop.browser("viewer").post("/t/shop/recommenders/home/build").status_code == 403
    assert shop.ok("GET", "recommenders/home/builds")["builds"] == []
    assert shop.browser("editor").post("/t/shop/recommenders/home/build").status_code == 302
    assert len(shop.ok("GET", "recommenders/home/builds")["builds"]) == 1


def test_the_preview_shows_titles_as_text_and_names_a_bad_filter(shop):
    shop.add("items", {"id": "tea", "title": "<script>Tea</script>"})
    shop.recommender()

    page = shop.browser().get("/t/shop/recommenders/home").text
    refused = shop.browser().get("/t/shop/recommenders/home", {"filter": "prise < 3"}).text

    assert "&lt;script&gt;Tea" in page
    assert "<script>" not in page
    assert "Did you mean &#x27;price&#x27;" in refused
