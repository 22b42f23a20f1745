"""Finds bad translations, and tries those sentences again."""
