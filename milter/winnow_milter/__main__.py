"""`python -m winnow_milter` is the `winnow` command."""

from winnow_milter.cli import main

main()
