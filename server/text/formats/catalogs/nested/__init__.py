"""JSON and YAML, which keep strings under nested keys."""
