import atexit
import os
import shutil
import tempfile

os.environ["RECO_HOME"] = tempfile.mkdtemp(prefix="reco-tests-")
atexit.register(shutil.rmtree, os.environ["RECO_HOME"], ignore_errors=True)

from reco.settings import *  # noqa: E402, F403
from reco.settings import CACHES, DATABASES, RECO_HOME  # noqa: E402

# Runs that share a Redis would clear each other's cache. Tests with real processes use Redis for it.
CACHES["default"] |= {"LOCATION": str(RECO_HOME / "cache"), "KEY_PREFIX": "", "OPTIONS": {}}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
JOB_LEASE_SECONDS = 3600  # A renewal, from its own thread, would wait on the transaction that wraps each test.
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # A file, since an in-memory database hides locking.
    DATABASES["default"]["TEST"] = {"NAME": RECO_HOME / "test.sqlite3"}
