"""Brings the database up to date before any command runs."""

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from reco import home
from tenants import row_security


def prepare() -> None:
    with home.locked(settings.RECO_HOME):
        row_security.refuse_exempt_role()
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0)
