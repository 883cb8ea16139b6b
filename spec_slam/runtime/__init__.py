"""How our processes run: compiled kernels, threads, devices and signals."""
