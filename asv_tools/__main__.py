"""Write the tables and the chart of the README and the manual. Run it in the root of the checkout."""

import argparse
import sys
from pathlib import Path

from asv.util import UserError

from asv_tools.pages import write_pages

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m asv_tools", description=__doc__)
    parser.add_argument("results", nargs="*", type=Path, help="results files, which override those in use")
    try:
        if missing := write_pages(Path.cwd(), parser.parse_args().results):
            print(f"No run has figures for {', '.join(sorted(missing))}.", file=sys.stderr)
    except UserError as error:
        sys.exit(f"error: {error}")
