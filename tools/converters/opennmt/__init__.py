"""OpenNMT-py and its successor eole. Each has a reader; all after that is shared."""
