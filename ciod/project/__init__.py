"""A DVC project: its parameters and paths, its creation and upgrade, and its stages."""
