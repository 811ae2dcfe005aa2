"""The background roles. A deployment needs at least one process of each."""

ROLES = ("relay", "consumer", "degraded", "archiver", "keeper", "webhooks")
