#!/usr/bin/env python3
"""The same as `uat train`."""

import sys

from uat.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
