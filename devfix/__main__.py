"""`python -m devfix`."""

from devfix.cli import main

main()
