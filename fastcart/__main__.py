"""`python -m fastcart`."""

import sys

from fastcart.cli import main

if __name__ == "__main__":
    sys.exit(main())
