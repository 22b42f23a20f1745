"""Home Assistant's Wyoming protocol, for speech to text."""
