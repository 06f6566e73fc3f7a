"""`python -m l20dsl` is the `l20dsl` command."""

import sys

from l20dsl.command.main import main

if __name__ == "__main__":
    sys.exit(main())
