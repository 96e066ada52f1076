"""MovieLens ratings and films, as CSV or with :: between the values."""

from functools import partial

from recsys.imports import lines, listings
from recsys.imports.formats.base import Format

FORMATS = (
    Format(
        "movielens_ratings",
        "events",
        {"user": "userId", "item": "movieId", "rating": "rating", "time": "timestamp"},
        "user item rating",
        partial(lines.read, opaque=True),
    ),
    Format(
        "movielens_movies",
        "items",
        {"id": "movieId", "title": "title", "categories": "genres"},
        "id title",
        partial(listings.read_items, opaque=True),
        others_are_attributes=True,
    ),
)
