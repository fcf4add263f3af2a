"""The detector of Chapters 4 and 5 of Siquan Zhu's "Class Incremental Object Detection".

`statistics` keeps the moments of each class's RoI features, and `classifier` assigns each proposal
to the nearest PPCA model. docs/dissertation.md maps each algorithm and equation to its function.
"""
