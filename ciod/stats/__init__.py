"""Mergeable statistics and their closed-form estimators. No module reads files or runs networks."""
