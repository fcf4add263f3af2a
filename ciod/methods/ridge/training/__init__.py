"""Learning a group.

`planning` chooses its input size and views, `sampling` draws tokens and boxes, `rows` adds targets,
and `statistics` sums them.
"""
