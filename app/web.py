"""Assemble the web process: its backend, its blueprints and its background jobs."""

from flask import Blueprint

from app.api import admin_archive, admin_purge, admin_rules, admin_sales, health, monitoring, orders, payments, sales
from app.api.application import Application
from app.bootstrap import Backend
from app.config import Settings
from app.observing import observe


def blueprints(settings: Settings) -> list[Blueprint]:
    modules = (sales, orders, payments, admin_sales, admin_purge, admin_rules, admin_archive, health, monitoring)
    return [module.api for module in modules]


def start_application(settings: Settings) -> Application:
    backend = Backend(settings, role="web")
    application = Application(backend, blueprints(settings), observe(backend))
    backend.start()
    backend.every(0.25, backend.redis_watch.check)
    backend.every(0.1, application.gate.refresh_state)
    return application
