"""Finds windows that were transcribed badly."""
