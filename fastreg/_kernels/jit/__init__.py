"""How kernels are compiled and cached, and the vector instructions that they are written in."""
