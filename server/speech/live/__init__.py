"""Live transcription: samples in, events out, and no socket."""
