"""Which language a text is in, and which models translate it."""
