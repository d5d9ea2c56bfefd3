"""The decoder's figures, for the README and for its page of the manual."""

from markdown_tables import speed_up, table
from vecadd import experiments
from vecadd.display import Row
from vecadd.plots.style import grouped
from vecadd.records.record import Record

_WHOLE_MODELS = (
    experiments.small_llama,
    experiments.large_llama,
    experiments.other_llamas,
)
_ATTENTION = {
    "split": "CUDA, split",
    "a block for each head": "CUDA, not split",
    "Triton": "Triton",
    "cuDNN": "PyTorch, cuDNN",
    "flash": "PyTorch, flash",
}


def headline(record: Record) -> str:
    runs = experiments.small_llama.read(record)
    rates, leads = [], []
    for bits in 16, 4:
        ours, *peers = runs.where(bits=bits).rows
        rates.append(_rate([ours]))
        leads.append(f"{min(row['time_us'] for row in peers) / ours['time_us']:.1f}")
    return (
        f"On an {record.card.short_name}, with random weights in the shapes of Llama "
        "3.2 1B, the book's decoder writes one sequence at\n"
        f"**{rates[0]} tokens a second, and {rates[1]} with 4-bit weights**, which "
        f"cost some accuracy. That is {leads[0]} and {leads[1]} times as fast as\n"
        "[`torch.compile` in a CUDA graph](book/decoder.md#speed).\n"
    )


def section(record: Record) -> str:
    return "\n".join(
        [
            f"### {record.card.short_name}\n",
            "**Tokens a second, after a prompt of 32.**\n",
            _models(record),
            _stock_timer(record),
            "**After a prompt of 2,000 tokens.**\n",
            _prompts(record),
            "**Attention alone, for one layer of the 8B, in µs.**\n",
            _attention(record),
        ]
    )


def _models(record: Record) -> str:
    rows = [row for each in _WHOLE_MODELS for row in each.read(record).rows]
    lines = []
    for model, own in grouped(rows, "model").items():
        for bits, (ours, *peers) in grouped(own, "bits").items():
            theirs = (
                _rate([row for row in peers if row["way"].startswith(way)])
                for way in ("torch.compile", "transformers")
            )
            case = model.replace(" ", "&nbsp;") if bits == 16 else "", str(bits)
            share, lead = (
                f"{ours['of_pin']:.1%}",
                speed_up(ours, peers) if peers else "",
            )
            lines.append([*case, _rate([ours]), share, *theirs, lead])
    heading = ["sizes of", "bits", "ours", "of peak", "`torch.compile`", "transformers"]
    return table([*heading, "vs fastest peer"], lines)


def _stock_timer(record: Record) -> str:
    _, *peers = experiments.stock_timer_llama.read(record).rows
    return (
        f"With its stock timer, `torch.compile` writes {_rate(peers)} tokens a second "
        "on the sizes of Llama 3.2 1B, at 16 bits.\n"
    )


def _prompts(record: Record) -> str:
    return table(
        ["sizes of", "bits", "first token, ms", "then tokens a second"],
        [
            [
                row["model"],
                str(row["bits"]),
                f"{row['first_us'] / 1e3:.0f}",
                _rate([row]),
            ]
            for row in experiments.long_prompts.read(record).rows
        ],
    )


def _attention(record: Record) -> str:
    timed = experiments.attention_lengths.read(record)
    lines = []
    for length in grouped(timed.rows, "length"):
        rows = [timed.row(length=length, kernel=name) for name in _ATTENTION]
        times = [f"{row['time_us']:.1f}" for row in rows]
        lead = speed_up(rows[0], rows[3:])
        lines.append(
            [f"{length:,}", times[0], f"{rows[0]['of_pin']:.0%}", *times[1:], lead]
        )
    ours, *others = _ATTENTION.values()
    return table(["tokens", ours, "of peak", *others, "split vs PyTorch"], lines)


def _rate(rows: list[Row]) -> str:
    """The tokens a second of the fastest row, if there is one."""
    return f"{1e6 / min(row['time_us'] for row in rows):,.0f}" if rows else ""
