"""Signal processing that needs no dataset and no model."""
