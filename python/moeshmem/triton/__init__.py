"""Triton functions for kernels on NVIDIA's and AMD's GPUs.

`import moeshmem` does not import this package, so only its users need Triton.
"""
