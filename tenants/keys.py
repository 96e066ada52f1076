"""API keys. A key names its tenant, so even the lookup runs inside that tenant's scope."""

import hashlib
import re
import secrets
from typing import Final

from django.db import transaction
from django.utils import timezone

from tenants import audit, memory
from tenants.errors import NotFound, Refused
from tenants.models import Key
from tenants.scope import current_tenant_id, tenant_scope

_SHAPE = re.compile(r"reco_[sp]k_([0-9]{1,15})_[0-9a-f]{64}")
REMEMBERED_SECONDS: Final = 0.5
_recent: dict[str, tuple[Key, memory.Lease]] = {}


def digest_of(token: str) -> str:
    # 256 random bits cannot be guessed, so a slow or salted hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()


@transaction.atomic
def create(kind: str, *, name: str = "", actor: str) -> tuple[Key, str]:
    """Returns the row and the key itself, which is not stored if it is secret."""
    token = f"reco_{kind[0]}k_{current_tenant_id()}_{secrets.token_hex(32)}"
    hint = token if kind == Key.Kind.PUBLIC else token[:-58]
    key = Key.objects.create(kind=kind, name=name, digest=digest_of(token), hint=hint)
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


def authenticate(header: str, *, from_memory: bool = False) -> Key:
    """From an Authorization header. `from_memory` accepts a key that was good a moment ago."""
    if from_memory and (known := _recent.get(header)) and known[1].holds():
        return known[0]
    scheme, _, token = header.partition(" ")
    if scheme.lower() != "bearer":
        raise Refused("no_key", "Send your key in the header 'Authorization: Bearer KEY'.", status=401)
    if shape := _SHAPE.fullmatch(token := token.strip()):
        with tenant_scope(int(shape[1])):
            lease = memory.Lease(REMEMBERED_SECONDS)
            key = Key.objects.select_related("tenant").filter(digest=digest_of(token), revoked=None).first()
        if key and key.tenant.suspended:
            raise Refused("suspended", "This tenant is suspended. Ask Reco's staff to resume it.", status=403)
        if key:
            if len(_recent) > 10_000:
                _recent.clear()
            _recent[header] = key, lease
            return key
    raise Refused("bad_key", "This key is unknown or has been revoked.", status=401)


def admit(key: Key, origin: str | None) -> list[tuple[str, str]]:
    """The headers that let a page read the answer. Origins keep other sites from a public key, not other programs."""
    if origin is None or key.kind == Key.Kind.SECRET:
        return []
    if origin not in key.tenant.origins:
        message = f"Pages of {origin[:300]} may not use this key. Add that address to the tenant's origins."
        raise Refused("origin_not_allowed", message, status=403)
    return [("Access-Control-Allow-Origin", origin), ("Vary", "Origin")]
