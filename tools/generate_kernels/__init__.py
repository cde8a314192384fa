"""Writes down where CUDA's kernels differ from the CPU's, for the torch that runs this."""
