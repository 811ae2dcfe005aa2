"""Assemble the web process: its backend, its blueprints and its background jobs."""

from flask import Blueprint

from app.api import admin_archive, admin_rules, admin_sales, health, orders, payments, sales
from app.api.application import Application
from app.bootstrap import Backend
from app.config import Settings
from app.telemetry.logs import configure_logs


def blueprints(settings: Settings) -> list[Blueprint]:
    return [module.api for module in (sales, orders, payments, admin_sales, admin_rules, admin_archive, health)]


def start_application(settings: Settings) -> Application:
    configure_logs()
    backend = Backend(settings, role="web")
    application = Application(backend, blueprints(settings))
    backend.start()
    backend.every(0.25, backend.redis_watch.check)
    backend.every(0.1, application.gate.refresh_state)
    return application
