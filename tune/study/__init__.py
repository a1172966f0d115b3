"""The Optuna study: a search's one record, and the sampler that learns from it."""
