"""DeepL's API. docs/deepl.md has the contract, and where we differ."""
