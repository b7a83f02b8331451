"""`python -m micrort` is the same as `micrort`."""

import sys

from micrort.cli import main

if __name__ == "__main__":
    sys.exit(main())
