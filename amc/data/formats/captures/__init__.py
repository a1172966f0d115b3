"""Recordings of any length: raw samples, WAV and SigMF."""
