"""What a configuration needs, and which settings suit a model on this machine."""
