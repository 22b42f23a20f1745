"""Audio in, segments out. `options`, `transcript`, `cues` and `formats` import nothing heavy."""
