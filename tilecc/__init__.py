"""Safe GPU kernels in Python."""
