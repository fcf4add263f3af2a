"""Arrays stored by extractor fingerprint and image digest, in immutable Zarr packs."""
