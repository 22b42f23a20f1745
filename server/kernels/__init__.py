"""Compiled functions that stand in for some of CTranslate2's on a CPU. See docs/kernels.md."""

from ct2serve.kernels.loader import Status, activate, preload

__all__ = ["Status", "activate", "preload"]
