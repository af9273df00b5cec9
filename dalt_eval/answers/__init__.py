"""What was asked and answered, and its store."""
