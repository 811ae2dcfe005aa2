"""Numbered SQL files, applied in order. Each statement must be safe to run twice."""
