"""Figures as a shop owner reads them."""

from typing import Final

GOALS: Final = {"revenue": "revenue per customer", "conversion": "conversion", "frequency": "orders per customer"}


def percent(share: float) -> str:
    return f"{round(share, 3) + 0:+.1%}".replace("-", "−")


def money(amount: float, currency: str) -> str:
    return f"{round(amount):,} {currency}".replace("-", "−")
