"""A tenant's latest refused API calls. They are kept in the cache, so that a refusal never waits for a write."""

import json
from collections.abc import Callable
from typing import Any, Final

from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from tenants.models import Key

_KEPT, _SECONDS = 50, 86_400
_PROBLEM: Final = "application/problem+json"


def latest(tenant_id: int) -> list[dict[str, Any]]:
    return list(cache.get(f"rejected:{tenant_id}", []))


def middleware(respond: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def noting(request: HttpRequest) -> HttpResponse:
        response = respond(request)
        # DRF leaves the key on the request. A call without a good key belongs to no tenant.
        if response.get("Content-Type") == _PROBLEM and isinstance(key := getattr(request, "auth", None), Key):
            call = {
                "time": timezone.now(),
                "call": f"{request.method} {request.path[:200]}",
                "status": response.status_code,
                "cause": json.loads(response.content)["detail"][:500],
                "key": key.name or key.kind,
            }
            cache.set(f"rejected:{key.tenant_id}", [call, *latest(key.tenant_id)][:_KEPT], _SECONDS)
        return response

    return noting
