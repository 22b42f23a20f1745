"""The default HTTP server. No other package touches waitress's private parts."""
