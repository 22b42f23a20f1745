"""The catalogues that are XML."""
