"""Markdown: CommonMark, with GitHub's tables, task lists, footnotes and alerts."""
