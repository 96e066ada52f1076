"""The Compose file's services as processes: its own commands, settings, roles and health checks, on loopback ports.

There are two of the web server, the build worker and the scheduler. Each has a home folder to itself.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg2
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.hosts.servers import ROOT, Process, program, steady_port, succeeds
from tests.instances import wait_for

QUICK = {"RECO_TICK_SECONDS": "0.5", "RECO_JOB_LEASE_SECONDS": "4", "RECO_JOB_RETRY_SECONDS": "0.3"}
HEADERS = {"Host": "reco.example", "X-Forwarded-Proto": "https"}  # As the proxy would send.


def read_compose(folder):
    """The services, as Compose itself reads and checks them."""
    secrets = folder / "compose.env"
    secrets.write_text(subprocess.check_output(["sh", ROOT / "docker/make-env.sh", "reco.example"], text=True))
    words = ["--file", ROOT / "docker/compose.yaml", "--env-file", secrets, "config", "--format", "json"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "WEB_PROCESSES": "1", "BUILD_PROCESSES": "1"}
    text = subprocess.check_output([program("docker-compose"), *words], text=True, env=environment)
    return json.loads(text.replace("$$", "$"))["services"]


class Cluster:
    def __init__(self, folder, storage):
        self.folder, self.storage, self.services = folder, storage, read_compose(folder)
        self.ports = {"5432": steady_port(), "6379": steady_port()}
        self.postgres, self.redis = self._postgres(), self._redis()
        self.webs = [self._reco("web", number) for number in (1, 2)]
        self.builders = [self._reco("build-worker", number) for number in (1, 2)]
        self.schedulers = [self._reco("scheduler", number) for number in (1, 2)]
        self.short = self._reco("short-worker", 1)
        self.hosts = [*self.webs, *self.builders, *self.schedulers, self.short]

    def environment(self, service, home):
        own = {name: os.environ[name] for name in ("HOME", "NUMBA_CACHE_DIR") if name in os.environ}
        own["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        for name, value in self.services[service]["environment"].items():
            for address in ("postgres:5432", "redis:6379"):
                value = value.replace(address, f"127.0.0.1:{self.ports[address[-4:]]}")
            own[name] = value
        own |= {"RECO_HOME": str(home), "RECO_ALIVE_FILE": str(home / "alive"), "RECO_LOG_LEVEL": "INFO"}
        if service == "build-worker":
            own |= {"RECO_STOP_SECONDS": "2", "OMP_NUM_THREADS": "1"}
        return own | QUICK | self.storage.settings("cluster")

    def _here(self, words, ports):
        for theirs, ours in {"0.0.0.0": "127.0.0.1", **self.ports, **ports}.items():
            words = [word.replace(theirs, str(ours)) for word in words]
        return words

    def _health(self, service, environment=None, **ports):
        kind, *words = self._here(self.services[service]["healthcheck"]["test"], ports)
        if kind == "CMD-SHELL":
            words = ["sh", "-c", *words]
        elif environment is None:
            words[0] = program(words[0])
        return lambda: succeeds(words, env=environment)

    def _reco(self, service, number):
        home, ports = self.folder / f"{service}-{number}", {"8000": steady_port()}
        command, environment = self._here(self.services[service]["command"], ports), self.environment(service, home)
        host = Process(home, command, self._health(service, environment, **ports), env=environment)
        host.address = f"http://127.0.0.1:{ports['8000']}"
        return host

    def _postgres(self):
        data, user = self.folder / "postgres", {"user": "postgres"} if os.geteuid() == 0 else {}
        data.mkdir(mode=0o700)
        if user:  # PostgreSQL will not run as root.
            shutil.chown(data, "postgres")
        words = [program("initdb"), "-D", data, "-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([*words, "--auth-local=trust", "--auth-host=scram-sha-256"], cwd="/", check=True, **user)
        name, *words = self.services["postgres"]["command"]
        words += ["-D", data, "-h", "127.0.0.1", "-p", self.ports["5432"], "-k", data]
        return Process(data, [program(name), *words], self._health("postgres"), **user)

    def _redis(self):
        name, *words = self.services["redis"]["command"]
        words += ["--bind", "127.0.0.1", "--port", self.ports["6379"]]
        return Process(self.folder / "redis", [program(name), *words], self._health("redis"))

    def start(self):
        self.redis.start()
        self.postgres.start()
        words = ["-h", self.postgres.folder, "-p", str(self.ports["5432"]), "-U", "postgres", "-v", "ON_ERROR_STOP=1"]
        environment = os.environ | self.services["postgres"]["environment"]
        subprocess.run([program("psql"), *words, "-f", ROOT / "docker/roles.sql"], env=environment, check=True)
        self.too_early = self.run("web", "tenant", "list")
        assert self.run("migrate", *self.services["migrate"]["command"][1:]).returncode == 0
        self.start_together(self.hosts)

    def start_together(self, hosts):
        for host in hosts:
            (host.folder / "alive").unlink(missing_ok=True)
            host.launch()
        for host in hosts:
            host.wait_until_up()

    def close(self):
        for host in (*self.hosts, self.redis):
            host.kill()
        if self.postgres.process:
            self.postgres.stop(signal.SIGQUIT)

    def run(self, service, *words, **settings):
        """A `reco` command, as `docker compose run SERVICE` would run it."""
        environment = self.environment(service, self.folder / "commands") | settings
        return subprocess.run(["reco", *map(str, words)], env=environment, capture_output=True, text=True, timeout=120)

    def connect(self):
        """As the superuser, who sees every tenant."""
        link = psycopg2.connect(host=self.postgres.folder, port=self.ports["5432"], user="postgres", dbname="reco")
        link.autocommit = True
        return closing(link)

    def sql(self, statement, *values):
        with self.connect() as link, link.cursor() as cursor:
            cursor.execute(statement, values)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def holding(self, table, condition):
        """Stops whoever writes such a row, so that a fault strikes at a known step. Gives a way to wait for that."""
        with self.connect() as link, link.cursor() as cursor:
            cursor.execute(
                "CREATE OR REPLACE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS"
                " 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END';"
                f"CREATE OR REPLACE TRIGGER hold BEFORE INSERT OR UPDATE ON {table} FOR EACH ROW WHEN ({condition})"
                " EXECUTE FUNCTION hold(); SELECT pg_advisory_lock(1)"
            )
            held = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid = 1 AND NOT granted"
            yield lambda: wait_for(lambda: self.sql(held))
        wait_for(self.postgres.is_up)
        self.sql(f"DROP TRIGGER hold ON {table}")

    def get(self, path, web=0, **headers):
        return requests.get(self.webs[web].address + path, headers=headers, timeout=60, allow_redirects=False)

    def metrics(self, web=0):
        token = self.services["web"]["environment"]["RECO_METRICS_TOKEN"]
        text = self.get("/metrics", web, Authorization=f"Bearer {token}").text
        samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return {(each.name, *(each.labels[name] for name in sorted(each.labels))): each.value for each in samples}
