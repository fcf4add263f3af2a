"""Process-level services with no knowledge of detection: files, hashes, threads and progress."""
