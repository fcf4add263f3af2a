"""Pretrained and classical sources of class-agnostic boxes.

`proposer.Proposer` is the extractor. Each source has a module, which `ciod.network_registry` names.
It returns boxes of shape (n, 4), normalized xyxy, and their objectness of shape (n,), in 0..1. No
class label leaves that module. The learned source is `ciod.methods.anchors`.
"""
