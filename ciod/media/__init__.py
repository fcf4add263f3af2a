"""Image discovery, validation and decoding."""
