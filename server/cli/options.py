"""Options that several commands share."""

import click

config_option = click.option(
    "-c",
    "--config",
    metavar="FILE",
    help="A YAML file, OpenNMT's conf.json, or the name of a packaged configuration.",
)
