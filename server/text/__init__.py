"""Text in, text out: split, tokenize, translate in shared batches, rebuild."""
