"""One file for each model: its hyperparameters and its network."""
