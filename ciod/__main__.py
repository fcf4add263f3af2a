"""`python -m ciod`, which is the same as the `ciod` command."""

from ciod.cli import main

main()
