"""Tells postage, fees, tips and bookkeeping lines from products, by their name."""

import re

from recsys.imports.files.sheet import key, words

# A short name that ends in one of these is a charge, whoever levies it.
_ALWAYS = words(
    "postage fee fees surcharge gratuity charges versandkosten gebuhr gebuhren porto trinkgeld pourboire propina "
    "verzendkosten"
)
# These also name products (a baby carriage, a piping tip), so every other word must be a plain qualifier.
_CHARGES = _ALWAYS | words(
    "shipping delivery carriage freight post charge tip tips discount coupon commission adjustment adjust manual "
    "samples tax vat rounding debt amount handling deposit insurance protection donation versand lieferung fracht "
    "rabatt pfand frais livraison remise envio descuento spedizione"
)
_QUALIFIERS = words(
    "and of for the a to de di und port gastos spese standard express expedited priority next same day overnight "
    "free flat rate local international domestic extra additional first second 1st 2nd class tracked signed "
    "recorded special courier royal mail dhl ups usps fedex dpd uk eu us europe home packing packaging package "
    "order cost costs service bank card credit payment transaction processing late staff driver sales bad written "
    "off custom upgrade only misc"
)
_PART_OF_A_PRODUCT = frozenset({"free", "incl", "including", "includes", "inc", "with", "no", "plus", "ohne", "inkl"})
_WORD = re.compile(r"\d*[^\W\d_]+\d*")


def is_charge(name: str) -> bool:
    if len(name) > 60:
        return False
    parts = _WORD.findall(name.lower())
    parts = parts if name.isascii() else list(map(key, parts))
    if not _CHARGES.intersection(parts):
        return False
    others = [word for word in parts if word not in _CHARGES and word not in _QUALIFIERS]
    if not others:
        return not re.search(r"\d", name) or not {"tip", "tips", "post", "manual", "samples"}.intersection(parts)
    if parts[-1] == "commission":
        return len(parts) == 2
    return parts[-1] in _ALWAYS and len(others) <= 2 and not _PART_OF_A_PRODUCT.intersection(parts)
