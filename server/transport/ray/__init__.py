"""The same configuration and routes on Ray Serve, which the `ray` extra installs."""
