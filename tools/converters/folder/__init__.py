"""The model folder that is stored: how it is written, tried and read. The server reads it too."""
