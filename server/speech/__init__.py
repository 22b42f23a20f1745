"""Audio in, transcripts out. Only `pipeline` and the model need the audio libraries."""
