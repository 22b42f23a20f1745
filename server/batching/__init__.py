"""Turns jobs from many requests into shared batches. Knows nothing of tokens or audio."""
