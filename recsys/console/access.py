"""Who may open a tenant's pages."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_required
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse

from tenants.errors import NotFound
from tenants.models import Member, Tenant, User
from tenants.scope import directory_scope, tenant_scope


def tenants_of(user: Any) -> QuerySet[Tenant]:
    if user.is_staff:
        return Tenant.objects.order_by("name")
    with directory_scope():
        return Tenant.objects.filter(
            pk__in=list(Member.objects.filter(user=user).values_list("tenant", flat=True))
        ).order_by("name")


def tenant_page(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Calls the view with the visitor's membership, in the tenant's scope. Anyone else's tenant is a 404."""

    @login_required
    @wraps(view)
    def page(request: HttpRequest, slug: str, **parts: Any) -> HttpResponse:
        assert isinstance(request.user, User)
        tenant = tenants_of(request.user).filter(slug=slug).first()
        if tenant is None:
            raise Http404
        with tenant_scope(tenant.pk):
            member = Member.objects.filter(user=request.user).first()
            try:
                return view(
                    request, member or Member(tenant=tenant, user=request.user, role=Member.Role.VIEWER), **parts
                )
            except NotFound:
                raise Http404 from None

    return page
