"""Export a detector as one ONNX graph, by running the detection code on symbolic arrays.

A `symbol.Symbol` stands in for a NumPy array or a torch tensor, and adds a node to the `graph` for
each operation on it: see `operators` and `indexing`. `overrides` replaces the few functions with
data-dependent loops, `images` replaces Pillow, and `networks` inserts the frozen networks.
`detection` traces one image, and `onnx_file` writes the result.

`torch.export` converts only the networks. It cannot trace NumPy, nor loops over unknown row counts.
"""
