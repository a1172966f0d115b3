"""What searches found: figures, intervals and reports."""
