"""Brings a folder's translations up to date, and keeps whatever a person wrote in them."""

from ct2serve.workflows.folders.paths import LANGUAGE
from ct2serve.workflows.folders.records import Policy
from ct2serve.workflows.folders.rendering import Models
from ct2serve.workflows.folders.run import FileReport, Progress, Report, update_folders

__all__ = ["LANGUAGE", "FileReport", "Models", "Policy", "Progress", "Report", "update_folders"]
