"""ct2serve's own routes."""
