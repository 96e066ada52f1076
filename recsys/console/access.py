"""Who may open a page, and who may change things on it. Anything but GET and HEAD counts as a change."""

import time
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, Final

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django_htmx.http import HttpResponseClientRedirect

from tenants import audit
from tenants.errors import NotFound, Refused
from tenants.models import Member, Tenant, User
from tenants.scope import directory_scope, tenant_scope

View = Callable[..., HttpResponseBase]
_STAFF_VISIT_SECONDS: Final = 3600


class Visit(HttpRequest):
    """A request as a page's view, and its template, get it."""

    user: User
    member: Member
    tenant: Tenant
    as_staff: bool
    may_change: bool


def tenants_of(user: Any) -> QuerySet[Tenant]:
    with directory_scope():
        own = list(Member.objects.filter(user=user).values_list("tenant", flat=True))
    return Tenant.objects.filter(pk__in=own).order_by("name")


def is_htmx(request: HttpRequest) -> bool:
    return "HX-Request" in request.headers


def is_arrival(request: HttpRequest) -> bool:
    """Not a refresh, a sort or a further page. Only an arrival starts work, or a busy shop's would never end."""
    return request.method == "GET" and not request.GET and not is_htmx(request)


def done(request: HttpRequest, message: str, to: str | None = None, *parts: Any) -> HttpResponse:
    """Ends a change: says what happened, on this page or the named one."""
    if message:
        messages.success(request, message)
    response = redirect(to, *parts) if to else redirect(request.get_full_path())
    return HttpResponseClientRedirect(response["Location"]) if is_htmx(request) else response


def _answer(view: View, request: Visit, parts: dict[str, Any]) -> HttpResponseBase:
    try:
        return view(request, **parts)
    except NotFound:
        raise Http404 from None
    except Refused as refusal:
        if request.method != "POST":
            return render(request, "console/refused.html", {"cause": refusal.message}, status=refusal.status)
        messages.error(request, refusal.message)
        return done(request, "")


def _note_staff_visit(request: Visit) -> None:
    mark = f"entered {request.tenant.pk}"
    if request.session.get(mark, 0) < time.time() - _STAFF_VISIT_SECONDS:
        audit.record("staff.entered", actor=request.user.email)
        request.session[mark] = time.time()


def _tenant_page(changers: tuple[str, ...], view: View) -> View:
    """Calls the view in the tenant's scope and time zone. Anyone else's tenant is a 404."""

    @never_cache
    @login_required
    @wraps(view)
    def page(request: Any, slug: str, **parts: Any) -> HttpResponseBase:
        tenant = Tenant.objects.filter(slug=slug).first()
        if tenant is None:
            raise Http404
        with tenant_scope(tenant.pk), timezone.override(tenant.time_zone):
            member = Member.objects.filter(user=request.user).first()
            if member is None and not request.user.is_staff:
                raise Http404
            if tenant.suspended and not request.user.is_staff:
                cause = f"{tenant.name} is suspended. Its data is kept. Ask Reco's staff to resume it."
                return render(request, "console/refused.html", {"cause": cause}, status=403)
            request.tenant, request.as_staff = tenant, member is None
            request.member = member or Member(role=Member.Role.OWNER)
            request.may_change = request.member.role in changers
            if request.as_staff:
                _note_staff_visit(request)
            if request.method not in ("GET", "HEAD") and not request.may_change:
                raise PermissionDenied
            return _answer(view, request, parts)

    return page


tenant_page = partial(_tenant_page, (Member.Role.OWNER, Member.Role.EDITOR))
owner_page = partial(_tenant_page, (Member.Role.OWNER,))


def staff_page(view: View) -> View:
    @never_cache
    @login_required
    @wraps(view)
    def page(request: Any, **parts: Any) -> HttpResponseBase:
        if not request.user.is_staff:
            raise Http404
        return _answer(view, request, parts)

    return page
