"""Find, and move, the keys of a private Redis Cluster."""

import itertools
import secrets
from contextlib import contextmanager

from redis.crc import key_slot

from app.local.ports import HOST
from app.local.redis_server import settle_cluster


def settle(servers):
    """Wait until every shard has its primary and its replica again."""
    settle_cluster(servers.redis)


def primaries(servers):
    return [node for node in _running(servers) if node.call("INFO", "replication")["role"] == "master"]


def primary_of(servers, key):
    return _holders(servers, key)[0]


def replica_of(servers, key):
    return _holders(servers, key)[1]


def sale_id_on(servers, primary):
    """A new sale id whose keys this primary would hold."""
    names = (f"s{secrets.token_hex(4)}" for _ in itertools.count())
    return next(name for name in names if primary_of(servers, name).name == primary.name)


@contextmanager
def moving(servers, key):
    """Move a key's slot to another shard, as `redis-cli --cluster` does. The block runs with only `key` moved."""
    slot, source = key_slot(key.encode()), primary_of(servers, key)
    target, *others = (node for node in primaries(servers) if node.name != source.name)
    target_id = target.call("CLUSTER", "MYID")
    target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", source.call("CLUSTER", "MYID"))
    source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)

    def move(keys):
        source.call("MIGRATE", HOST, target.port, "", 0, 10_000, "AUTH", source.state.redis_password, "KEYS", *keys)

    move([key])
    yield target
    while keys := source.call("CLUSTER", "GETKEYSINSLOT", slot, 10):
        move(keys)
    for node in (target, source, *others):
        node.call("CLUSTER", "SETSLOT", slot, "NODE", target_id)


def _running(servers):
    return [node for node in servers.redis if node.process.pid]


def _holders(servers, key):
    slot, nodes = key_slot(key.encode()), {node.port: node for node in servers.redis}
    ranges = primaries(servers)[0].call("CLUSTER", "SLOTS")
    return next([nodes[port] for _, port, *_ in holders] for first, last, *holders in ranges if first <= slot <= last)
