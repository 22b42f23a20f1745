"""The YAML schema, and the reader of OpenNMT's conf.json."""
