"""Layers, networks and random numbers, with no notion of a loss."""
