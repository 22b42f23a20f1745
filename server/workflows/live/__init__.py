"""Live speech, with its finished sentences translated as they come."""
