"""Which models exist, when each is in memory, and on what hardware."""
