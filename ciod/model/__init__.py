"""A model as data, and its files.

`state.Model` is an immutable value: settings, `groups`, each group's statistics as a `tensor_file`,
the fitted `parameters`, the `class_table` and a `calibration`. `merging` joins two models.
`manifest` defines the file format, `storage` reads and writes it, and `transaction` replaces a
stored model under a lock.
"""
