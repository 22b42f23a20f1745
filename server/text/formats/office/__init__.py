"""Office documents: XML in a zip archive."""
