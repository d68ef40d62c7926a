"""Batched generation of candidates, and tuning."""
