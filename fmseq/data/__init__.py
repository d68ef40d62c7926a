"""Pairs of texts, tokenizers, token stores and batches."""
