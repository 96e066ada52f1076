from typing import Final

OFFERED: Final = "offered"  # The event type of an alternative that was shown. It is no part of a history.
