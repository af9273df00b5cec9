"""Where the public data sets are, and which of their files we need."""
