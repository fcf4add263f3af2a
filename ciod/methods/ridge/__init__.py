"""The default method: ridge heads on fixed random features. Lengths are in tokens.

`features` defines a row of the regression, `training` samples rows and sums them, and `inference`
solves the heads and detects with them. `method` joins the three behind the `Method` protocol.
"""
