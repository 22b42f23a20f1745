"""Measurements against peers. Run them from the source folder: `python -m benchmarks.NAME`."""
