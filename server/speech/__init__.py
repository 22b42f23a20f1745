"""Audio in, transcripts out. Only `pipeline` and the model need the audio libraries."""

from ct2serve.speech.output.formats import render

__all__ = ["render"]
