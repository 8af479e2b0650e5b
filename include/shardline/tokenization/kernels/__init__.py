"""The per-row logic, written once and compiled for both the CPU and CUDA.

Nothing here allocates, raises or knows any Unicode. What a kernel cannot prove that it handles, it refuses.
"""
