"""The cores, memory and devices that all models share."""
