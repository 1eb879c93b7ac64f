"""`python -m scmeth_ad`, which is the `scmeth` command."""

from .cli import main

if __name__ == "__main__":
    main(prog_name="scmeth")
