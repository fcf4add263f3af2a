"""The int8 features of a token (`dense`) and of a box (`region`).

Stored statistics are sums of these features. A change to any value that this package computes
needs a new model format version.
"""
