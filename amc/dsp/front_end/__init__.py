"""The front end for captures: it finds their signals in time and frequency, and centres and resamples each.

Frequencies are in cycles per sample. It needs no torch.
"""
