"""What is learned from features, and how it detects.

`base` defines the two protocols, and `registry` creates the implementations that the settings
name: the methods `ridge` (the default) and `ppca`, and the learned proposer `anchors`.
"""
