"""Benchmarks. Each reports ratios to a baseline that it measures in the same run."""
