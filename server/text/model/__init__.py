"""A translation model: its tokenizers, its family and its engine."""
