"""Datasets: reading source files, synthesizing signals, shards and splits."""
