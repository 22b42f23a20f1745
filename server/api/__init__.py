"""HTTP: the application, the gate around every route, the page, and the protocols."""
