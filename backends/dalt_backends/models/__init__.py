"""The backends: each family's `load`, and the network that it builds."""
