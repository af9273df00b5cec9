"""What is tested: a user's program, or the McAdams baseline."""
