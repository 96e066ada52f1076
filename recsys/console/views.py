from typing import Any

from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import LoginView, LogoutView
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from recsys.catalog.models import Customer, Event, Item
from recsys.console.access import tenant_page, tenants_of
from recsys.recommenders import builds, services, templates
from recsys.recommenders.models import Recommender
from recsys.serving.scorecards import scorecard
from recsys.serving.shapes import ScorecardRequest
from tenants.errors import Refused
from tenants.models import Member
from tenants.shapes import validate


@require_safe
@login_required
def home(request: HttpRequest) -> HttpResponse:
    tenants = list(tenants_of(request.user))
    if len(tenants) == 1:
        return redirect("console:overview", tenants[0].slug)
    return render(request, "console/tenants.html", {"tenants": tenants})


def _card(recommender: Recommender) -> dict[str, Any]:
    return {
        "recommender": recommender,
        "template": templates.declaration(recommender.current.template.source),
        "latest": recommender.builds.order_by("id").last(),
    }


@require_safe
@tenant_page
def overview(request: HttpRequest, member: Member) -> HttpResponse:
    counts = {
        "Items": Item.objects.filter(stands_for=None).count(),
        "Customers": Customer.objects.filter(ref__startswith=Customer.USER).count(),
        "Events": Event.objects.count(),
    }
    cards = [_card(row) for row in Recommender.objects.select_related("version__template").order_by("id")]
    return render(request, "console/overview.html", {"member": member, "counts": counts, "cards": cards})


@require_safe
@tenant_page
def recommender(request: HttpRequest, member: Member, name: str) -> HttpResponse:
    context = {"member": member, **_card(services.get(name))}
    context["asked"] = asked = {field: request.GET.get(field, "") for field in ("user", "item", "filter")}
    fields = {"user": asked["user"], "items": asked["item"] and [asked["item"]], "filter": asked["filter"]}
    try:
        entries = scorecard(
            name, validate(ScorecardRequest, {key: value for key, value in fields.items() if value})
        ).items
    except Refused as refusal:
        context["problem"] = refusal.message
    else:
        items = {item.ref: item for item in Item.objects.filter(ref__in=[entry.item for entry in entries])}
        context["rows"] = [(entry, items.get(entry.item)) for entry in entries]
    context["example"] = Customer.objects.filter(ref__startswith=Customer.USER).order_by("id").first()
    return render(request, "console/recommender.html", context)


@require_POST
@tenant_page
def build(request: HttpRequest, member: Member, name: str) -> HttpResponse:
    if not member.may_edit:
        raise PermissionDenied
    builds.request(services.get(name), actor=member.user.email)
    return redirect("console:recommender", member.tenant.slug, name)


app_name = "console"
urlpatterns = [
    path("", home, name="home"),
    path("login", LoginView.as_view(template_name="console/login.html"), name="login"),
    path("logout", LogoutView.as_view(), name="logout"),
    path("t/<slug:slug>", overview, name="overview"),
    path("t/<slug:slug>/recommenders/<slug:name>", recommender, name="recommender"),
    path("t/<slug:slug>/recommenders/<slug:name>/build", build, name="build"),
]
