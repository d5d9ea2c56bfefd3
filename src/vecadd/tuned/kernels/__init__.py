"""The four kernels of `vecadd.add`."""

from pathlib import Path

from vecadd.tuned.template import Template

_HERE = Path(__file__).parent

flat = Template(_HERE / "flat.cu", "add_flat")
rows = Template(_HERE / "rows.cu", "add_rows")
tiles = Template(_HERE / "tiles.cu", "add_tiles")
general = Template(_HERE / "general.cu", "add_general")
