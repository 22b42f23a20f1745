"""Sockets: each package carries requests from one kind of server to the API."""
