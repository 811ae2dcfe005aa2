"""How a command asks the live processes to watch themselves, and how they answer."""

from app.stores.redis.client import Redis
from app.stores.redis.command import Command, plain
from app.stores.redis.keys import Keys

LEASE_MS = 3000  # a request outlives its command by no more
_ANSWERS_LAST_MS = 60_000
_STARTS_KEPT = 1000


class Inspections:
    def __init__(self, redis: Redis, keys: Keys) -> None:
        self._redis = redis
        self._keys = keys
        self._request = keys.control("inspection")
        self._starts = keys.control("starts")

    def ask(self, request: bytes) -> bool:
        """False if another request stands."""
        return self._redis.value(plain("SET", self._request, request, "NX", "PX", LEASE_MS)) is not None

    def renew(self) -> None:
        self._redis.run(plain("PEXPIRE", self._request, LEASE_MS))

    def withdraw(self) -> None:
        self._redis.run(plain("DEL", self._request))

    def request(self) -> bytes | None:
        value: bytes | None = self._redis.value(plain("GET", self._request))
        return value

    def answer(self, request_id: str, process: str, answer: bytes) -> None:
        key = self._answers(request_id)
        self._run(plain("HSET", key, process, answer), plain("PEXPIRE", key, _ANSWERS_LAST_MS))

    def answers(self, request_id: str) -> list[bytes]:
        return list(self._redis.value(plain("HVALS", self._answers(request_id))))

    def note_start(self, start: bytes) -> None:
        """A retry may note it twice."""
        self._run(plain("LPUSH", self._starts, start), plain("LTRIM", self._starts, 0, _STARTS_KEPT - 1))

    def starts(self) -> set[bytes]:
        return set(self._redis.value(plain("LRANGE", self._starts, 0, -1)))

    def _answers(self, request_id: str) -> str:
        return self._keys.control(f"inspection:{request_id}")

    def _run(self, *commands: Command) -> None:
        """In one round trip, so that no key is left without its bound."""
        for value in self._redis.values(commands):
            if isinstance(value, Exception):
                raise value
