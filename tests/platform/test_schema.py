from django.core.management import call_command


def test_the_schema_is_valid_and_describes_every_view_without_a_warning(db, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    assert "/api/v1/recommenders/{name}/scorecard" in (tmp_path / "schema.yaml").read_text()
