"""Solving and detecting. Nothing here affects the stored statistics.

`solver` fits the `heads`. For an image, `dense` predicts a box at every token, `refinement`
corrects the best ones, `candidates` scores them together with the proposals, `selection` keeps the
best of each object, and `rescoring` applies PPCA.
"""
