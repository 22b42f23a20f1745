"""Decodes recordings, and finds the speech in them."""
