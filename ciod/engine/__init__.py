"""The loops over images, which are the same for every method.

`trainer` turns images into statistics and statistics into fitted parameters, `predictor` turns
images into detections, and `evaluator` scores them.
"""
