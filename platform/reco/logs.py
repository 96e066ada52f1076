import logging
import re


class DropQueryStrings(logging.Filter):
    """For `manage.py runserver`, the one server that logs request lines."""

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = re.sub(r"\?\S*", "", record.getMessage()), ()
        return True
