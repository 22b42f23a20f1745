"""Finds windows that were transcribed badly, and mends or reports them."""
