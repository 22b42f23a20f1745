"""A Whisper model: its options, its input, its vocabulary and its engine."""
