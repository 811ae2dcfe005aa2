"""A role's connections to RabbitMQ, closed when its process stops."""

from contextlib import ExitStack, closing

from app.bootstrap import Backend
from app.stores.rabbitmq.inbox import Inbox
from app.stores.rabbitmq.publisher import Publisher
from app.stores.rabbitmq.topology import Lane, Topology


def publisher_for(backend: Backend, exits: ExitStack) -> Publisher:
    settings = backend.settings
    return exits.enter_context(closing(Publisher(settings.amqp_url, Topology(settings.prefix))))


def inbox_for(backend: Backend, exits: ExitStack, lanes: tuple[Lane, ...], prefetch: int) -> Inbox:
    settings = backend.settings
    return exits.enter_context(closing(Inbox(settings.amqp_url, Topology(settings.prefix), lanes, prefetch)))
