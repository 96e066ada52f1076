from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
DAY = 86_400_000_000


def to_micros(time: datetime, time_zone: str = "UTC") -> int:
    """A time without an offset is read in the given zone."""
    return ((time if time.tzinfo else time.replace(tzinfo=ZoneInfo(time_zone))) - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


def now() -> int:
    return to_micros(datetime.now(UTC))
