"""What describes an item, as tags: the words of its text, its categories and attributes, and bands of its numbers."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from recsys.engine.values import as_list, is_number, key_of

_WORD = re.compile(r"[^\W_]{2,}")
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # Thai, Japanese and Chinese.
_PROSE = 40  # A longer value is read as words, not as one label.
_MOST_WORDS = 60


def words(text: str) -> list[str]:
    found = _WORD.findall(text.casefold())[:_MOST_WORDS]
    if not text.isascii() and _UNSPACED.search(text):
        return [part for word in found for part in _pairs(word)]
    return [word.removesuffix("s") if len(word) > 3 else word for word in found]


def _pairs(word: str) -> list[str]:
    return [word[at : at + 2] for at in range(len(word) - 1)] if _UNSPACED.search(word) else [word]


def _bands(name: str, number: float) -> list[str]:
    """Two staggered bands, each a doubling wide, so that close numbers share at least one."""
    if number <= 0:
        return [f"{name}={number:g}"]
    return [f"{name}~{math.floor(math.log2(number))}", f"{name}≈{math.floor(math.log2(number) + 0.5)}"]


def tags_of(title: str, categories: Sequence[str], attributes: Mapping[str, Any], price: float) -> list[str]:
    tags = [*words(title), *(f"category={key_of(category)}" for category in categories)]
    for name, given in attributes.items():
        for value in as_list(given):
            if isinstance(value, str) and len(value) > _PROSE:
                tags += words(value)
                continue
            tags.append(f"{name}={key_of(value)}")
            # A number in a column such as vendor_id is a name, not an amount.
            if is_number(value) and not name.lower().endswith(("id", "code")):
                tags += _bands(name, value)
    if not math.isnan(price):
        tags += _bands("price", price)
    return list(dict.fromkeys(tags))
