"""Rebuild the weights of the bundled model `ear`. See `__main__`."""
