"""Takes an exercise's answer out of a notebook, without running any of it."""

import ast
import json
import re
from contextlib import suppress
from pathlib import Path

from vecadd.compiling import lexing
from vecadd.compiling.errors import CompileError
from vecadd.compiling.python_source import binds, needed, tree_of, uses
from vecadd.kinds.cuda_cell import parse_cuda_line, split_cuda_cell
from vecadd.kinds.cuda_kernel import CudaKernel


def definitions(path: Path, name: str, is_cuda: bool) -> list[tuple[str, str]]:
    """For each cell that defines `name`: its own code, and a text that stands alone."""
    stored = json.loads(path.read_bytes())["cells"]
    cells = ["".join(c["source"]) for c in stored if c["cell_type"] == "code"]
    if is_cuda:
        return [
            (parts[1], cell)
            for cell in cells
            if (parts := split_cuda_cell(cell)) and _variable(*parts, name) == name
        ]
    plain = [_without_magics(cell) for cell in cells if not split_cuda_cell(cell)]
    # Another chapter may have a mere variable of that name.
    assigned = rf"|{name} *=[^=]" * any(f'get("{name}")' in cell for cell in plain)
    return [
        (cell, _standing_alone(name, cell, plain[:k] + plain[k + 1 :]))
        for k, cell in enumerate(plain)
        if re.search(rf"(?m)^(def +{name} *\({assigned})", cell)
    ]


def _variable(line: str, body: str, wanted: str) -> str | None:
    """Where the magic would put the cell's kernel."""
    try:
        options = parse_cuda_line(line)
        kernel = options.variable or CudaKernel(body, options.name).label
    except (ValueError, CompileError):  # it may still be meant as the answer
        declared = rf"__global__[^(]*\b{wanted}\s*\("
        return wanted if re.search(declared, lexing.without_comments(body)) else None
    return str(kernel).split("<")[0].split("::")[-1]


def _without_magics(cell: str) -> str:
    return re.sub(r"(?m)^(%%?[a-z]|![a-z]).*", "", cell)


def _standing_alone(name: str, cell: str, others: list[str]) -> str:
    """The cell, less what tries the answer out, after what it needs of the rest."""
    try:
        own = tree_of(cell).body
    except SyntaxError:
        return cell  # the grade will say so
    used = needed(own, {name})
    own = [s for s in own if s in used or not uses(s) & {name, "exercises", "display"}]
    elsewhere: dict[str, ast.stmt] = {}  # the last definition of each name
    for other in others:
        with suppress(SyntaxError):
            elsewhere |= {n: s for s in tree_of(other).body for n in binds(s)}
    defined = {n for statement in own for n in binds(statement)}
    candidates = [s for n, s in elsewhere.items() if n not in defined]
    wanted = {n for statement in own for n in uses(statement)} - defined
    borrowed = needed(list(dict.fromkeys(candidates)), wanted)
    return ast.unparse(ast.Module([*borrowed, *own], []))
