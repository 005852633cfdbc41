"""The Numba engine: a SIMD kernel for plain MLPs on the CPU. It never imports torch."""
