from django.db import models

from tenants.scope import TenantModel


class Vector(TenantModel):
    """One that the tenant supplied for an item, or that a pretrained model made of a text or a picture."""

    space = models.TextField()  # "supplied/SET", or "made/" and a digest of the model's name.
    key = models.TextField()  # The space, a slash, and the item's id or a digest of the text or the picture's address.
    value = models.TextField()  # Little-endian float32 in Base64, since bulk loads carry text.

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "key"], name="vector_once")]
        indexes = [models.Index(fields=["tenant", "space", "id"], name="vector_by_space")]
