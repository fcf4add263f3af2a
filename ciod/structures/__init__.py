"""The records that pass between packages. They need NumPy only.

Boxes are `xyxy`. A normalized box is divided by the image's width and height, so it lies in 0..1.
"""
