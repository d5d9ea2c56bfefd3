"""`vecadd bench`."""

import argparse
import json
import math
import re
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import torch

from vecadd.cli.check import run_submission
from vecadd.experiments.libraries import against_peers, other_dtypes
from vecadd.kernels import LADDER
from vecadd.kinds.kernel import preset_of
from vecadd.kinds.launch_options import DTYPE_NAMES, add_launch_options, launch_options
from vecadd.kinds.loading import flag_of, load_kernel
from vecadd.records import store
from vecadd.records.record import RecordError
from vecadd.shipping.submission import is_submission
from vecadd.timing.ceilings import current_ceilings
from vecadd.timing.compare import compare
from vecadd.timing.contenders import Contender
from vecadd.timing.device import current_card
from vecadd.timing.errors import WrongResult
from vecadd.timing.layouts import LAYOUTS
from vecadd.timing.live import is_live, on_the_card
from vecadd.timing.memory import SIZES
from vecadd.timing.peers import race_layouts
from vecadd.timing.race import Method
from vecadd.timing.result import Comparison, Result
from vecadd.tuned.entry import add


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    option = parser.add_argument
    option(
        "file",
        nargs="?",
        type=Path,
        help="a .cu file, a .py file of Triton, or a submission",
    )
    option(
        "--size",
        type=_size,
        action="append",
        help="elements, as 1000000 or 4096x4096; may be repeated "
        "(default: 1024x1024 to 16384x16384)",
    )
    option("--dtype", choices=DTYPE_NAMES, help="default: float16, or the file's own")
    option(
        "--method",
        choices=("single", "graph"),
        help="default: single, or graph with --peers",
    )
    option(
        "--peers",
        action="store_true",
        help="time vecadd.add beside torch.compile, Triton and CUB, on many layouts",
    )
    option(
        "--layout",
        action="append",
        metavar="TEXT",
        help="with --peers, only the layouts with this in their names; may be repeated",
    )
    option("--warm", action="store_true", help="leave the operands in the L2")
    option("--json", action="store_true", help="print JSON, not a table")
    add_launch_options(parser)


def run(options: argparse.Namespace) -> int:
    """Print the timings; 1 if a kernel's result is wrong."""
    given = launch_options(options)
    if options.file is None and given:
        raise ValueError(f"{flag_of(next(iter(given)))} needs a file")
    if options.peers:
        return _report(options, _peers)
    if options.layout:
        raise ValueError("--layout needs --peers")
    if options.file and is_submission(options.file):
        if options.size or options.dtype or options.warm or options.method == "graph":
            raise ValueError(
                "a submission is timed by the leaderboard's own method and sizes"
            )
        return run_submission(options)
    return _report(options, _ladder)


def _ladder(options: argparse.Namespace) -> Comparison:
    given = launch_options(options)
    own = load_kernel(options.file, **given) if options.file else None
    dtype = DTYPE_NAMES.get(options.dtype) or (own.dtypes[0] if own else torch.float16)
    contenders: list[Contender] = [
        *(k for k in LADDER if dtype == torch.float16 or dtype in k.dtypes),
        add,
    ]
    if own:
        preset_of(own).launch(16, dtype)  # with no GPU too, its errors must show
        contenders.append(own)
    return compare(
        contenders,
        options.size or SIZES,
        dtype=dtype,
        method=options.method or "single",
        cold=not options.warm,
    )


def _peers(options: argparse.Namespace) -> Comparison:
    if options.file or options.size or options.warm:
        raise ValueError(
            "--peers has its own operands: it takes no file, --size or --warm"
        )
    names = list(LAYOUTS)
    if options.layout:
        for text in options.layout:
            if not any(text in name for name in names):
                raise ValueError(
                    f"no layout has {text!r} in its name; they are {'; '.join(names)}"
                )
        names = [name for name in names if any(text in name for text in options.layout)]
    dtype = options.dtype or "float16"
    method: Method = options.method or "graph"
    if is_live():
        layouts = {name: LAYOUTS[name] for name in names}
        with on_the_card():
            rows = race_layouts(layouts, DTYPE_NAMES[dtype], [method])
            result, top = Result(rows, current_card()), current_ceilings()
    else:
        record = store.chosen_record()
        experiment = against_peers if dtype == "float16" else other_dtypes
        result = experiment.read(record).where(layout=names, dtype=dtype, method=method)
        top = record.ceilings
        if not result.rows:
            raise RecordError(
                f"the record has no such timings of {dtype}, so they need a GPU"
            )
    columns = "layout", "kernel", "time_us", "spread", "of_pin", "vs_torch", "verdict"
    return Comparison(
        result.rows, result.card, result.date, None, columns, ceilings=top
    )


def _report(
    options: argparse.Namespace, measure: Callable[[argparse.Namespace], Comparison]
) -> int:
    try:
        result = measure(options)
    except WrongResult as error:
        print(f"vecadd bench: {error}", file=sys.stderr)
        return 1
    report = {
        "card": asdict(result.card),
        "live": result.live,
        "date": result.date,
        "ceilings": asdict(result.ceilings),
        "remark": result.remark,
        "rows": result.rows,
    }
    print(json.dumps(report, indent=1) if options.json else result.alone())
    return 0


def _size(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d*(x[1-9]\d*)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 1000000 or 4096x4096")
    return math.prod(map(int, text.split("x")))
