"""A throw-away PostgreSQL on loopback, made with the machine's own initdb and pg_ctl."""

import itertools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

USER = "tester"


def find_programs():
    """The folder that holds initdb and pg_ctl, if there is one. Debian keeps it off the PATH."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in installed), key=lambda path: float(path.parent.name), default=None)


def require(found, what):
    if not found:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{what} is not installed.")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def server_folder(parent=None):
    """A private folder, and the arguments that make a subprocess its owner. The servers refuse to be root."""
    folder = Path(tempfile.mkdtemp(prefix="wakeful-postgres-", dir=parent))
    if os.geteuid():
        return folder, {"cwd": folder}
    shutil.chown(folder, "postgres", "postgres")
    return folder, {"cwd": folder, "user": "postgres", "group": "postgres", "extra_groups": []}


class Cluster:
    """`with Cluster() as cluster:` starts one, and deletes it afterwards. Keywords are server settings."""

    def __init__(self, parent=None, **settings):
        self.programs = find_programs()
        if self.programs is None:
            raise RuntimeError("PostgreSQL is not installed: there is no initdb.")
        self.port = free_port()
        self.password = secrets.token_hex(12)
        self.parent = parent  # of its folder
        self.folder = None
        self.running = False
        self._settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", **settings}
        self._databases = itertools.count(1)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.remove()
            raise

    def __exit__(self, *_):
        self.remove()

    def start(self):
        if self.folder is None:
            self._create()
        if not self.running:
            self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", f"-p {self.port}")
            self.running = True
        return self

    def stop(self, mode="fast"):
        """Keeps the data. The mode `immediate` is a crash, from which the next start recovers."""
        if self.running:
            self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", mode)
            self.running = False

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def remove(self):
        self.stop("immediate")
        if self.folder is not None:
            shutil.rmtree(self.folder)
            self.folder = None

    def url(self, database="postgres"):
        return f"postgresql://{USER}:{self.password}@127.0.0.1:{self.port}/{database}"

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def new_database(self, options=""):
        name = f"store{next(self._databases)}"
        execute(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def _create(self):
        self.folder, self._as_owner = server_folder(self.parent)
        (self.folder / "password").write_text(self.password)
        (self.folder / "password").chmod(0o644)
        options = "--no-sync --encoding=UTF8 --locale=C --auth=scram-sha-256 --pwfile=password"
        self._run("initdb", "-D", "data", "-U", USER, *options.split())
        with (self.folder / "data/postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in self._settings.items())

    def _run(self, program, *arguments):
        command = [self.programs / program, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, **self._as_owner)
        if done.returncode:
            log = self.folder / "log"
            raise RuntimeError(f"{program}: {done.stderr}{log.read_text()[-2000:] if log.exists() else ''}")


def execute(url, sql, parameters=None):
    """Runs SQL on a connection of its own, and returns any rows."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql, parameters)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="session")
def cluster():
    """One for each test process. A test that stops it must start it again."""
    require(find_programs(), "PostgreSQL (initdb and pg_ctl)")
    with Cluster(fsync="off") as started:
        yield started


@pytest.fixture
def postgres_url(cluster):
    """An empty database. Add `?schema=NAME` for several stores in it."""
    url = cluster.start().new_database()
    yield url
    execute(cluster.start().url(), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture
def opened(postgres_url):
    """Opens another store on the test's database."""
    from wakeful.adapters.stores.postgres import PostgresStore

    stores = []

    def open_one(url=postgres_url, **options):
        stores.append(store := PostgresStore(url, **options))
        store.open()
        return store

    yield open_one
    for store in stores:
        store.close()


@pytest.fixture
def threads():
    with ThreadPoolExecutor(8) as pool:
        yield pool


@pytest.fixture
def pooled_url(cluster, postgres_url):
    """The test's database behind pgbouncer, in transaction mode, with fewer connections than clients."""
    program = require(shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"), "pgbouncer")
    folder, as_owner = server_folder()
    port = free_port()
    (folder / "users").write_text(f'"{USER}" "{cluster.password}"\n')
    (folder / "ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={cluster.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n"
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    with subprocess.Popen([program, "-q", "ini"], **as_owner) as pooler:
        try:
            while True:
                assert pooler.poll() is None
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.02)
            yield postgres_url.replace(f":{cluster.port}/", f":{port}/")
        finally:
            pooler.kill()
            shutil.rmtree(folder)
