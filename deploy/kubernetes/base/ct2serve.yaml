server:
  log_format: json
  # Below the container's limit, so that a request is refused before the kernel kills the server.
  memory_limit: 3GiB
  # Below the size of the volume `data`.
  max_jobs_size: 10GiB
models:
  t5: { hub: google-t5/t5-small, compute_type: int8 }
  whisper: { hub: openai/whisper-base, compute_type: int8 }
