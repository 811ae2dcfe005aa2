"""Surgegate: a flash-sale order service."""
