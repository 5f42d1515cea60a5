"""A first config for a folder: its data section worked out, and the recommended recipe."""

import json
import re
from pathlib import Path

from raunet_jax.config import shipped_configs
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import quoted
from raunet_jax.data.discovery.describe_folder import Description, describe_folder


def write_config(folder: str, output: Path) -> str:
    """Writes a commented config for the data in `folder` to a new file, and returns its text."""
    if output.exists():
        raise InputError(f"{output} exists already. Remove it, or give another --output.")
    found = describe_folder(folder)
    template = shipped_configs()["frames" if found.rank == 2 else "decathlon"].read_text("utf-8")
    _, _, recipe = template.partition("\n\n")  # Its own data section ends at the first empty line.
    text = f"{found.data_yaml}\n{_without_swaps(recipe, found)}"
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(text, "utf-8")
    return text


def _without_swaps(recipe: str, found: Description) -> str:
    """`recipe`, less the flips that would swap two of the data's classes."""

    def line(mirror: re.Match[str]) -> str:
        axes = json.loads(mirror[1])
        notes = [
            f"  # Axis {axis} would swap the label values {quoted(a)} and {quoted(b)}.\n"
            for axis, (a, b) in found.swaps.items()
        ]
        return f"{''.join(notes)}  mirror: {[axis for axis in axes if axis not in found.swaps]}"

    return re.sub(r"^  mirror: (\[.*?\])", line, recipe, flags=re.MULTILINE)
