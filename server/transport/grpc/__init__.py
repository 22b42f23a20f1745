"""KServe's gRPC protocol. Each call runs as a request to its HTTP route, in this process."""
