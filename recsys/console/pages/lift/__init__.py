from django.urls import URLPattern, path

from recsys.console.pages.lift import attribution, monthly, outcomes, splits

urlpatterns: list[URLPattern] = [
    path("attribution", attribution.attribution, name="attribution"),
    path("lift", outcomes.lift, name="lift"),
    path("lift/<int:number>", outcomes.experiment, name="experiment"),
    path("monthly", monthly.report, name="monthly"),
    path("recommenders/<slug:name>/experiments", splits.of_recommender, name="experiments"),
]
