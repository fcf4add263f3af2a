"""Frozen networks that map an image to a feature map.

`backbone.Backbone` is the extractor. Each network has a module, which `ciod.network_registry`
names. Its `Network(weights)` maps float32 images of shape (1, 3, H, W), in 0..1, to a tuple of one
float16 tensor: the tokens in row-major order, with the channels last.
"""
