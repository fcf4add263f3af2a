"""The learned proposer of Chapters 2 and 3 of Siquan Zhu's "Class Incremental Object Detection".

`grid` enumerates the anchors, `statistics` learns a classifier for each scale, `generator` scores
the anchors, `thresholds` decides how many of each scale to keep, `ground_truth` estimates their
recall, and `proposer` joins them. docs/dissertation.md maps each algorithm to its function.
"""
