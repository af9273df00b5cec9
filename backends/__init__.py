"""Audio and candidate texts in, log-probabilities out.

Nothing here knows of trials, files or which word is right. `contract`, `checkpoint`, `families`
and `spelling` load no torch; `families.load` imports a family's module when it is asked for.
"""
