"""`python -m hf_ka`, which torchrun and `accelerate launch` can start."""

import sys

from hf_ka.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
