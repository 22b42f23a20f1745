"""Documents and recordings as work that outlives a request, and a restart.

A job here is what POST /v1/jobs makes. It becomes many of the small jobs of `batching`.
"""
