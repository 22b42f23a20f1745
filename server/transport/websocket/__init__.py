"""WebSockets for the routes: over a plain socket, and over ASGI."""
