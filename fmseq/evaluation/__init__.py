"""Metrics that need a network."""
