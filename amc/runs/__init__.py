"""The folder of results that a training or a search writes."""
