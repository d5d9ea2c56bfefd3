"""Reads and builds the files of cases that use cases.h."""

import re
from pathlib import Path

from vecadd.compiling.source_file import read_source
from vecadd.frontends.building import Build, Source

HERE = Path(__file__).parent


def comments(name):
    """For each case, the line of its comment, and the comment."""
    found, waiting, case = {}, None, None
    for number, line in enumerate((HERE / name).read_text().split("\n"), 1):
        if named := re.match(r"CASE\((\w+)\)", line):
            case = named[1]
        elif line.startswith("__global__"):  # its comment is for the next case
            case = None
        if "  // " in line:
            waiting = number, line.split("  // ")[1]
        if waiting and case:
            found[case], waiting = waiting, None
    return found


def built(name, folder, **options):
    return Build(Source(read_source(HERE / name), [HERE]), folder, **options)


def faults(outcome):
    return [f for f in outcome.findings if f.severity != "advice"]
