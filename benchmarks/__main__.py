"""Runs the ledger beside its peers, and prints the figures as Markdown. `make benchmark` builds and runs it."""

import argparse
import importlib
import logging
import os
import sys
import tempfile
import warnings
from pathlib import Path

from .measure import Ratio
from .tables import Result, cells, row, tables

PARTS = ["recording", "plugin", "adapters", "enforcing", "reading", "asking", "teamwork", "shipping", "operating"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--scratch", type=Path, help="a folder on the disk to measure, with 40 GB free")
    parser.add_argument("--chart", type=Path, help="also draw the ratios to this SVG file")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    results: list[Result] = []
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        os.environ.update(XDG_CONFIG_HOME=f"{scratch}/config", XDG_CACHE_HOME=f"{scratch}/cache")
        os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")
        for part in options.parts:
            for result in importlib.import_module(f".{part}", __package__).run(Path(scratch)):
                results.append(result)
                print(row(cells(result)), file=sys.stderr)
    print(tables(results))
    if options.chart:
        from .chart import draw

        draw([result for result in results if isinstance(result, Ratio)], options.chart)


main()
