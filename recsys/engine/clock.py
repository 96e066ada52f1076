"""The shop's clock, which stands still while the shop does.

Models forget by age. On the calendar, a history that ended years ago would all be forgotten as soon as one live
event arrived, and the held-out window would be empty. On this clock that event follows straight on.
"""

from dataclasses import dataclass

import numpy as np

from recsys.engine.compiled import Doubles

_QUIET = 0.02  # Time slows when activity is below this share of the usual.


@dataclass(frozen=True)
class Clock:
    calendar: Doubles  # Days since 1970, ascending.
    shop: Doubles  # The clock's reading on each of those.

    @staticmethod
    def fit(times: Doubles, now: float) -> "Clock":
        """Past the last event it runs for a while at full speed: from that event, or from now if the shop was idle."""
        if not len(times):
            return Clock(np.array([now, now + 14]), np.array([0.0, 14.0]))
        first, last = np.floor(times.min()), times.max()
        daily = np.bincount((times - first).astype(np.int64))
        gaps = np.diff(np.flatnonzero(daily))
        span = int(np.clip(10 * np.median(gaps), 14, 120)) if len(gaps) else 14
        sums = np.convolve(daily, np.ones(span))
        activity = np.minimum(sums[: len(daily)], sums[span - 1 :])  # The lesser of the spans before and after.
        by_level = np.argsort(activity)
        usual = activity[by_level][np.searchsorted(np.cumsum(daily[by_level]), len(times) / 2)]
        speed = np.minimum(1, activity / (_QUIET * usual))
        calendar = np.append(first + np.arange(len(daily)), last)
        shop = np.append(0, np.cumsum(speed * np.diff(calendar)))
        resumes = last if now - last < span else now
        return Clock(np.append(calendar, [resumes, resumes + span]), np.append(shop, [shop[-1], shop[-1] + span]))

    @property
    def end(self) -> float:
        """The reading at the last event."""
        return float(self.shop[-2])

    def read(self, times: Doubles) -> Doubles:
        return np.interp(times, self.calendar, self.shop)

    def date_of(self, reading: float) -> float:
        return float(np.interp(reading, self.shop[:-1], self.calendar[:-1])) if reading < self.end else self.last_event

    @property
    def last_event(self) -> float:
        return float(self.calendar[max(0, len(self.calendar) - 3)])
