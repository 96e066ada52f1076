from django.apps import AppConfig


class InsightsConfig(AppConfig):
    name = "recsys.insights"

    def ready(self) -> None:
        from recsys.catalog.writing import imported
        from recsys.insights import upkeep
        from recsys.serving.signals import expiring, logged

        logged.connect(upkeep.after_traffic)
        imported.connect(upkeep.after_import)
        expiring.connect(upkeep.before_expiry)
