"""A real PostgreSQL server, with TLS and passwords."""

import contextlib
import glob
import itertools
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from support.ledgers import command
from support.needs import need

from .base import POISON, Service
from .certificates import CA, issue
from .gate import Gate, eventually, free_port

PASSWORD = "s3cr3t/p@ss#word"
LOGINS = """
local     all         all       trust
local     replication all       trust
hostssl   all         certified 127.0.0.1/32 cert
hostssl   all         plain     127.0.0.1/32 reject
hostnossl all         encrypted 127.0.0.1/32 reject
host      all         all       127.0.0.1/32 scram-sha-256
host      all         all       ::1/128      scram-sha-256
"""


def programs():
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    return Path(need(found, "a PostgreSQL server")).resolve().parent


class Server:
    """With `standby_of`, it is a replica of that server."""

    def __init__(self, *settings, standby_of=None):
        self.bin, self.port, self._numbers = programs(), free_port(), itertools.count()
        self.folder = Path(tempfile.mkdtemp(prefix="ledger-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        here = {"cwd": self.folder, "user": self._user}

        def run(*words):
            subprocess.run(words, check=True, capture_output=True, **here)

        for authority in ("ca", "stranger"):
            issue(self.folder, authority, f"/CN={authority}", CA)
        issue(self.folder, "server", "/CN=db", "subjectAltName=IP:127.0.0.1", by="ca")
        self._hand_over()
        if standby_of:
            source = ["-h", standby_of.folder, "-p", str(standby_of.port), "-U", "admin"]
            run(self.bin / "pg_basebackup", *source, "-D", "data", "-R", "--checkpoint=fast", "--no-sync")
        else:
            run(self.bin / "initdb", "-D", "data", "-U", "admin", "-E", "UTF8", "--locale=C", "--no-sync")
            with (self.folder / "data/postgresql.conf").open("a") as file:
                file.write("ssl_cert_file = '../server.crt'\nssl_key_file = '../server.key'\n")
            (self.folder / "data/pg_hba.conf").write_text(LOGINS)
        settings = [f"-c{setting}" for setting in ("listen_addresses=127.0.0.1", "ssl=on", *settings)]
        words = [self.bin / "postgres", "-D", "data", "-p", str(self.port), "-k", self.folder, *settings]
        self.process = subprocess.Popen(words, stderr=subprocess.DEVNULL, **here)
        ready = [self.bin / "pg_isready", "-q", "-h", self.folder, "-p", str(self.port)]
        eventually(lambda: subprocess.run(ready, check=False).returncode == 0)
        if not standby_of:
            roles = "".join(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}';" for role in ("writer", "steward"))
            self.sql("postgres", f"ALTER ROLE admin PASSWORD '{PASSWORD}'; {roles}")

    def _hand_over(self):
        if self._user:
            for path in [self.folder, *self.folder.glob("*.*")]:
                shutil.chown(path, self._user)

    def present(self, name):
        """From now on, the server shows the certificate of this name in its folder."""
        self._hand_over()
        files = f"ALTER SYSTEM SET ssl_cert_file = '../{name}.crt'; ALTER SYSTEM SET ssl_key_file = '../{name}.key'"
        self.sql("postgres", f"{files}; SELECT pg_reload_conf()")
        eventually(lambda: self.sql("postgres", "SHOW ssl_cert_file").strip() == f"../{name}.crt")

    def psql(self, url, query="SELECT 1"):
        """What PostgreSQL's own client gets by this URL, or None if it fails."""
        done = subprocess.run([self.bin / "psql", "-XwAt", "-c", query, url], capture_output=True, text=True)
        return done.stdout.strip() if done.returncode == 0 else None

    def sql(self, database, statements):
        words = [self.bin / "psql", "-XqAt", "-vON_ERROR_STOP=1", "-h", self.folder, "-p", str(self.port), "-Uadmin"]
        environment = {**os.environ, "PGCLIENTENCODING": "UTF8"}
        done = subprocess.run([*words, database], input=statements, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def new_database(self):
        name = f"ledger{next(self._numbers)}"
        self.sql("postgres", f"CREATE DATABASE {name}")
        return name

    def close(self):
        self.process.send_signal(3)  # at once
        self.process.wait()
        shutil.rmtree(self.folder)


class Postgres(Service):
    """Its URL has no TLS, so that the gate can tell requests apart."""

    permission = "INSERT on"

    def __init__(self, server):
        self.server, self.database, self.gate = server, server.new_database(), Gate(server.port)
        self.url = self.url_for("admin")
        self._replicas = []

    def url_for(self, user, query="sslmode=disable"):
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{self.gate.port}/{self.database}?{query}"

    def table(self, suffix=""):
        return f"decision_ledger{suffix}"

    def execute(self, statements):
        return self.server.sql(self.database, statements)

    def rows(self, query):
        return json.loads(self.execute(f"SELECT COALESCE(json_agg(found), '[]') FROM ({query}) found"))

    def lines(self):
        if self.execute("SELECT to_regclass('decision_ledger') IS NULL").strip() == "t":
            return []
        return [row["line"] for row in self.rows("SELECT line FROM decision_ledger")]

    def notes(self):
        return [row["note"] for row in self.rows("SELECT note FROM decision_ledger_checkpoints")]

    def lagging_replica(self):
        """A replica that gets nothing more. Returns the function that fails over to it."""
        replica = Server("fsync=off", standby_of=self.server)
        replica.sql("postgres", "SELECT pg_promote()")
        self._replicas.append(replica)

        def fail_over():
            self.server = replica
            self.gate.lead_to(replica.port)

        return fail_over

    def insert_only(self):
        """The URL of a role with the grant that the manual gives."""
        self.make_tables()
        self.execute("GRANT INSERT ON decision_ledger, decision_ledger_checkpoints TO writer")
        return self.url_for("writer")

    def agent(self):
        """The URL of a role that may also enforce approvals, with the grant that the manual gives."""
        url = self.insert_only()
        self.execute("GRANT SELECT, INSERT ON decision_ledger_claims TO writer")
        return url

    def close(self):
        super().close()
        for replica in self._replicas:
            replica.close()

    def make_tables(self):
        command("doctor", self.url)
        self.execute("TRUNCATE decision_ledger, decision_ledger_checkpoints")

    @contextlib.contextmanager
    def denied(self):
        self.make_tables()
        self.url = self.url_for("writer")
        yield
        self.execute("GRANT INSERT ON decision_ledger, decision_ledger_checkpoints TO writer")

    @contextlib.contextmanager
    def refusing(self):
        self.make_tables()
        self.execute(f"ALTER TABLE decision_ledger ADD CONSTRAINT \"not this one\" CHECK (tool <> '{POISON}')")
        yield
        self.execute('ALTER TABLE decision_ledger DROP CONSTRAINT "not this one"')
