"""The base of every API view: authenticate, open the tenant's scope, validate."""

from contextlib import ExitStack
from functools import cache
from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict
from django.http.response import HttpResponseBase
from pydantic import BaseModel
from pydantic_core import from_json
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request
from rest_framework.views import APIView

from tenants import keys
from tenants.errors import Refused
from tenants.models import Key, Tenant
from tenants.scope import tenant_scope
from tenants.shapes import S, validate


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, Key]:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Refused("no_key", "Send your key in the header 'Authorization: Bearer KEY'.", status=401)
        key = keys.find(token.strip())
        if key is None:
            raise Refused("bad_key", "This key is unknown or has been revoked.", status=401)
        return None, key


class TenantAPIView(APIView):
    authentication_classes = [KeyAuthentication]
    key: Key
    tenant: Tenant

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        with ExitStack() as self._scope:
            return super().dispatch(request, *args, **kwargs)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        assert isinstance(request.auth, Key)
        self.key, self.tenant = request.auth, request.auth.tenant
        if self.key.kind != Key.Kind.SECRET:
            raise Refused("secret_key_needed", "This call needs a secret key, not the public one.", status=403)
        self._scope.enter_context(tenant_scope(self.tenant.pk))

    @property
    def actor(self) -> str:
        return f"key {self.key.hint}"

    def body(self, shape: type[S]) -> S:
        """The JSON body, whatever Content-Type came with it. No body reads as {}."""
        if self.request.query_params:
            name = next(iter(self.request.query_params))
            raise Refused("invalid", f"{name!r} is in the query string, but this call reads its body.", field=name)
        return validate(shape, _json(self.request.body or b"{}", "The body"))

    def query(self, shape: type[S]) -> S:
        return validate(shape, read_query(shape, self.request.query_params))


def reply(output: BaseModel, status: int = 200) -> HttpResponse:
    return HttpResponse(output.model_dump_json(), content_type="application/json", status=status)


def _json(text: bytes | str, what: str, field: str | None = None) -> Any:
    try:
        return from_json(text, allow_inf_nan=False)  # Refuses nesting deeper than 200.
    except ValueError as error:
        raise Refused("invalid_json", f"{what} is not valid JSON: {error}.", field=field) from None


@cache
def json_types(shape: type[BaseModel]) -> dict[str, str | None]:
    fields = shape.model_json_schema()["properties"]
    return {name: field.get("anyOf", [field])[0].get("type") for name, field in fields.items()}


def read_query(shape: type[BaseModel], query: QueryDict) -> dict[str, Any]:
    """A list is a repeated parameter, since ids may hold commas. An object is JSON, or `name.key=value` pairs."""
    types = json_types(shape)
    data: dict[str, Any] = {}
    for name, values in query.lists():
        parent, _, child = name.partition(".")
        if types.get(name) == "array":
            data[name] = values
        elif len(values) > 1:
            raise Refused("invalid", f"{name!r} may be given only once.", field=name)
        elif types.get(parent) != "object":
            data[name] = values[0]
        elif isinstance(pairs := {child: values[0]} if child else _json(values[0], repr(name), name), dict):
            data.setdefault(parent, {}).update(pairs)
        else:
            raise Refused("invalid", f"{name!r} must be a JSON object.", field=name)
    return data
