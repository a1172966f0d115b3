"""The commands that bring the other packages together."""
