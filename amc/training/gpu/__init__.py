"""The fast path of a GPU: streams, CUDA graphs, and falling back."""
