"""Metrics and error analysis of detections against the ground truth."""
