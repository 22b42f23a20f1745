"""Takes text apart into sentences and what must not be translated, and puts it together again."""
