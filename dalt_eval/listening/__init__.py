"""A listening test of one's own: a page for each listener, and the scores of their answers."""
