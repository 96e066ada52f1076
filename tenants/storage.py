"""Where a tenant's files live. Every path starts with the tenant."""

from pathlib import Path

from django.conf import settings

from tenants.scope import current_tenant_id


def folder(*names: str | int) -> Path:
    """Names come from Reco, never from a user."""
    return Path(settings.RECO_HOME, "tenants", str(current_tenant_id()), *map(str, names))
