"""`amc doctor`: what this machine has, and whether each level of the fast path works on it."""
