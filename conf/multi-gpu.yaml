# An example for two or more NVIDIA GPUs, which needs the `cuda` extra.
# NLLB's licence, CC BY-NC 4.0, is non-commercial.
models:
  # A copy on every GPU, all fed from one queue.
  nllb:
    hub: facebook/nllb-200-distilled-600M
    device: cuda
    device_index: all
    inter_threads: 2 # replicas on each GPU, which share its copy of the weights
    compute_type: float16

  # On the second GPU only, and parked in host memory while nobody uses it.
  whisper:
    hub: openai/whisper-large-v3-turbo
    device: cuda
    device_index: [1]
    compute_type: float16
    idle_timeout: 600
    on_idle: to_cpu
