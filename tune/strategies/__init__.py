"""What to try, and when to stop it. Nothing here uses Ray or reads a clock."""
