"""Subtitles: the files, and the sentences in their cues."""
