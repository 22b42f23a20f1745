"""OpenNMT-py and its successor eole. Each has its own reader, and they share the writer."""
