"""Radio signals and the models that classify them."""
