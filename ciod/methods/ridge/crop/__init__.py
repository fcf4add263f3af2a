"""The features of the second stage, which looks at each box in the full-resolution image.

`cutting` resamples a box to a fixed square, `network` summarizes it, `encoder` runs the two, and
`features` turns the summaries into the int8 rows of the side heads and the class head.
"""
