"""API keys. A key names its tenant, so even the lookup runs inside that tenant's scope."""

import hashlib
import re
import secrets

from django.db import transaction
from django.utils import timezone

from tenants import audit
from tenants.errors import NotFound
from tenants.models import Key
from tenants.scope import current_tenant_id, tenant_scope

_SHAPE = re.compile(r"reco_[sp]k_([0-9]{1,15})_[0-9a-f]{64}")


def _digest(token: str) -> str:
    # 256 random bits cannot be guessed, so a slow or salted hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()


@transaction.atomic
def create(kind: str, *, name: str = "", actor: str) -> tuple[Key, str]:
    """Returns the row and the key itself, which is not stored if it is secret."""
    token = f"reco_{kind[0]}k_{current_tenant_id()}_{secrets.token_hex(32)}"
    hint = token if kind == Key.Kind.PUBLIC else token[:-58]
    key = Key.objects.create(kind=kind, name=name, digest=_digest(token), hint=hint)
    audit.record("key.created", actor=actor, key=key.pk, kind=kind)
    return key, token


@transaction.atomic
def revoke(key_id: int, *, actor: str) -> Key:
    key = Key.objects.filter(pk=key_id).first()
    if key is None:
        raise NotFound("There is no key with that id.")
    if key.revoked is None:
        key.revoked = timezone.now()
        key.save(update_fields=["revoked"])
        audit.record("key.revoked", actor=actor, key=key.pk)
    return key


def find(token: str) -> Key | None:
    shape = _SHAPE.fullmatch(token)
    if shape is None:
        return None
    with tenant_scope(int(shape[1])):
        return Key.objects.select_related("tenant").filter(digest=_digest(token), revoked=None).first()
