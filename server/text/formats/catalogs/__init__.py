"""The files that hold the strings of a program: gettext, JSON, YAML, XLIFF and Android."""
