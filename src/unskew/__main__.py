"""`python -m unskew`, which is also how torchrun starts it."""

from unskew.cli.app import main

if __name__ == "__main__":
    main()
