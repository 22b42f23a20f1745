"""Turns checkpoints into self-contained CTranslate2 folders, without torch."""
