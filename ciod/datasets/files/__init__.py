"""Find and read the files of a data set, in a directory or a zip archive."""
