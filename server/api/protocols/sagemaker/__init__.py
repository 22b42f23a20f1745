"""Amazon SageMaker's contract for a container."""
