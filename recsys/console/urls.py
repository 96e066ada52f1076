from django.urls import URLPattern, URLResolver, include, path

from recsys.console.pages import (
    browse,
    builds,
    configuration,
    connections,
    entrance,
    fleet,
    imports,
    lift,
    overview,
    preview,
    roll_outs,
    rules,
    staff,
    studies,
    targeting,
    team,
)

_recommender = [
    path("rules", rules.rules, name="rules"),
    path("rules/matches", rules.matches, name="matches"),
    path("settings", configuration.settings, name="settings"),
    path("versions", configuration.versions, name="versions"),
    path("builds", builds.history, name="builds"),
    path("builds/<int:number>", builds.build, name="build"),
    path("snippet", connections.snippet, name="snippet"),
]
_tenant: list[URLPattern | URLResolver] = [
    path("imports", imports.imports, name="imports"),
    path("imports/<int:number>", imports.receipt, name="import"),
    path("imports/<int:number>/skipped.csv", imports.skipped, name="skipped"),
    path("templates", configuration.gallery, name="gallery"),
    path("templates/<slug:name>", configuration.create, name="create"),
    path("recommenders", overview.recommenders, name="recommenders"),
    path("recommenders/<slug:name>", preview.preview, name="recommender"),
    path("recommenders/<slug:name>/", include(_recommender)),
    path("items", browse.items, name="items"),
    path("items/<int:number>", browse.item, name="item"),
    path("customers", browse.customers, name="customers"),
    path("customers/<int:number>", browse.customer, name="customer"),
    path("baskets", studies.baskets, name="baskets"),
    path("baskets.csv", studies.baskets_csv, name="baskets-csv"),
    path("segments", studies.segments, name="segments"),
    path("feeds", connections.feeds, name="feeds"),
    path("keys", connections.keys, name="keys"),
    path("live", browse.live, name="live"),
    path("team", team.team, name="team"),
    path("audit", team.audit, name="audit"),
    *lift.urlpatterns,
    *targeting.urlpatterns,
]

app_name = "console"
urlpatterns = [
    path("", entrance.home, name="home"),
    path("invitations/<token>", entrance.invitation, name="invitation"),
    path("t/<slug:slug>", overview.overview, name="overview"),
    path("t/<slug:slug>/", include(_tenant)),
    path("staff/clients", fleet.fleet, name="fleet"),
    path("staff/clients/<slug:slug>", staff.client, name="client"),
    path("staff/onboard", staff.onboard, name="onboard"),
    path("staff/usage.csv", fleet.usage, name="usage"),
    path("staff/templates", roll_outs.library, name="library"),
    path("staff/templates/<slug:name>", roll_outs.template, name="template"),
]
