"""Start a baseline on loopback, with a Redis and a MariaDB of its own."""

import getpass
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pymysql
import redis

from app.local import tools
from app.local.ports import HOST, free_port
from tests.load.tokens import write_tokens
from tests.support.waiting import eventually

HERE = Path(__file__).resolve().parent
PAGE = '{"id":"open","title":"Phone","price_cents":199900,"remaining":500}'
SCHEMA = (
    "CREATE DATABASE shop",
    "CREATE TABLE shop.stock (id INT PRIMARY KEY, n BIGINT)",
    "INSERT INTO shop.stock VALUES (1, 1e9)",
    "CREATE TABLE shop.orders (id VARBINARY(120) PRIMARY KEY, buyer VARBINARY(64))",
)


@dataclass(frozen=True)
class Baseline:
    """A running baseline. It has two sales: `open` never runs out, and `gone` is sold out."""

    url: str
    tokens: Path
    mysql_port: int

    @property
    def page_url(self):
        return f"{self.url}/v1/sales/open"

    @property
    def orders_url(self):
        return f"{self.url}/v1/sales/open/orders"

    @property
    def sold_out_url(self):
        return f"{self.url}/v1/sales/gone/orders"

    def stored(self):
        """Count the orders in MySQL."""
        return _execute(self.mysql_port, "SELECT COUNT(*) FROM shop.orders")[0]


@contextmanager
def baseline(name, buyers=100_000):
    """Run "php" or "flask" until the block ends, and yield it once it answers."""
    start_web = _STARTERS[name]
    with tempfile.TemporaryDirectory(prefix="baseline-") as home, ExitStack() as stack:
        processes, secret = _Processes(Path(home), stack), secrets.token_hex(18)
        redis_port, mysql_port = _start_redis(processes), _start_mariadb(processes)
        port = free_port()
        start_web(processes, port, {"REDIS_PORT": str(redis_port), "MYSQL_PORT": str(mysql_port), "SECRET": secret})
        running = Baseline(f"http://{HOST}:{port}", write_tokens(Path(home, "tokens"), secret, buyers), mysql_port)
        opener = build_opener(ProxyHandler({}))
        for _ in range(32):  # enough new connections to wait for every worker
            processes.wait(lambda: opener.open(running.page_url, timeout=30))
        yield running


class _Processes:
    def __init__(self, home, stack):
        self.home, self._stack = home, stack
        self._log = home / "output.log"

    def start(self, *command, env=None):
        with self._log.open("ab") as log:
            process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)

    def wait(self, connect):
        def answers():
            try:
                connect().close()
            except OSError as error:
                raise AssertionError(f"{error}\n{self._log.read_text()[-2000:]}") from error
            return True

        eventually(answers, timeout_s=30)


def _execute(port, *statements):
    with pymysql.connect(host=HOST, port=port, user="root", autocommit=True) as db, db.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
        return cursor.fetchone()


def _start_redis(processes):
    port = free_port()
    options = [
        "--port",
        str(port),
        "--bind",
        HOST,
        "--dir",
        processes.home,
        "--appendonly",
        "yes",
        "--save",
        "",
    ]
    processes.start(tools.find(tools.REDIS), *options)
    processes.wait(lambda: socket.create_connection((HOST, port)))
    with redis.Redis(HOST, port) as client:
        client.mset({"stock:open": 10**9, "stock:gone": 0, "sale": PAGE})
    return port


def _start_mariadb(processes):
    home, port = processes.home, free_port()
    options = ["--no-defaults", f"--datadir={home}/mysql", f"--user={getpass.getuser()}", f"--tmpdir={home}"]
    installer = tools.find(tools.MARIADB_INSTALLER)
    subprocess.run([installer, *options, "--auth-root-authentication-method=normal"], check=True, capture_output=True)
    options += [f"--port={port}", f"--bind-address={HOST}", f"--socket={home}/mysql.sock"]
    processes.start(tools.find(tools.MYSQL), *options, "--innodb-buffer-pool-size=512M")
    processes.wait(lambda: socket.create_connection((HOST, port)))
    _execute(port, *SCHEMA)
    return port


def _start_php(processes, port, settings):
    home = processes.home
    pools = sorted(Path("/usr/sbin").glob("php-fpm[0-9]*"))
    if not pools:
        raise RuntimeError("The PHP baseline needs the packages php-fpm, php-redis and php-mysql.")
    parameters = " ".join(f"fastcgi_param {name} {value};" for name, value in settings.items())
    values = {"home": home, "here": HERE, "user": getpass.getuser(), "port": port, "parameters": parameters}
    for name in ("fpm.conf", "nginx.conf"):
        (home / name).write_text((HERE / name).read_text() % values)
    processes.start(pools[-1], "-F", "-R", "-y", home / "fpm.conf")
    processes.start("/usr/sbin/nginx", "-c", home / "nginx.conf")


def _start_flask(processes, port, settings):
    options = [
        "-w2",
        "-kgevent",
        f"-b{HOST}:{port}",
        "--reuse-port",
        "--no-control-socket",
        "--keep-alive=30",
    ]
    command = [sys.executable, "-B", "-m", "gunicorn", *options, f"--chdir={HERE}", "usual_flask:app"]
    processes.start(*command, env=os.environ | settings)


_STARTERS = {"php": _start_php, "flask": _start_flask}
NAMES = tuple(_STARTERS)
