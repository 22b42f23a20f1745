"""Configurations that ship with the package, chosen by name with `-c NAME`."""
