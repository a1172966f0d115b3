"""Classifying the frames of captures."""
