server:
  log_format: json
  memory_limit: 10GiB
  max_jobs_size: 10GiB
# With `device: cuda`, a pod that cannot use its GPU is never ready, rather than slow.
models:
  t5: { hub: google-t5/t5-base, device: cuda, compute_type: int8_float32 }
  whisper: { hub: openai/whisper-small, device: cuda, compute_type: float16 }
