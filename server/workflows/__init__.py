"""Work that spans models, or kinds of model."""
