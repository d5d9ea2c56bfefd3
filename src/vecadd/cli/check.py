"""`vecadd check`."""

import argparse
import json
import sys
from pathlib import Path

from vecadd.checking.check import check
from vecadd.cli.formula import with_reference
from vecadd.display.report import Report
from vecadd.kinds.launch_options import DTYPE_NAMES, add_launch_options, launch_options
from vecadd.kinds.loading import flag_of, load_kernel
from vecadd.launching.driver import has_usable_gpu
from vecadd.shipping.submission import NO_SANDBOX, check_submission, is_submission


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.epilog = f"For a leaderboard submission: {NO_SANDBOX}"
    option = parser.add_argument
    option("file", type=Path, help="a .cu file, a .py file of Triton, or a submission")
    option("--dtype", choices=DTYPE_NAMES, help="for a kernel that takes several")
    option(
        "--reference",
        metavar="EXPR",
        help="what it computes, such as 'torch.relu(a)' (default: a + b)",
    )
    option("--rtol", type=float, help="with --reference (default: by the dtype)")
    option("--atol", type=float, help="likewise; with both 0, the bits must be equal")
    option("--json", action="store_true", help="print JSON")
    add_launch_options(parser)


def run(options: argparse.Namespace) -> int:
    """Print the report: 0 if it passed, 1 for errors, 2 if it could not be checked."""
    if options.reference is None and (options.rtol, options.atol) != (None, None):
        raise ValueError("--rtol and --atol need --reference")
    if is_submission(options.file):
        if options.reference is not None:
            raise ValueError("a submission is always checked against torch.add")
        return run_submission(options)
    dtype, given = DTYPE_NAMES.get(options.dtype), launch_options(options)
    if options.reference is None:
        kernel = load_kernel(options.file, **given)
    else:
        kernel = with_reference(
            options.file, given, options.reference, dtype, options.rtol, options.atol
        )
    return _print(check(kernel, dtype=dtype), options.json)


def run_submission(options: argparse.Namespace) -> int:
    """The same, for a file that launches its own kernel."""
    if given := list(launch_options(options)):
        flag = flag_of(given[0])
        raise ValueError(
            f"{flag} does not apply to a submission, which launches itself"
        )
    if has_usable_gpu():
        print(f"Running {options.file.name}. {NO_SANDBOX}", file=sys.stderr, flush=True)
    return _print(check_submission(options.file), options.json)


def _print(report: Report, as_json: bool) -> int:
    print(json.dumps(report.as_json(), indent=1) if as_json else report)
    return 1 if report.errors else 0 if report.checked else 2
