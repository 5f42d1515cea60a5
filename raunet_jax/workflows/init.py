"""A first config for a folder: its data section worked out, and the recommended recipe."""

from pathlib import Path

from raunet_jax.config import shipped_configs
from raunet_jax.core.errors import InputError
from raunet_jax.data.discovery.describe_folder import describe_folder
from raunet_jax.data.sources.folders import existing
from raunet_jax.io.archives import unpack
from raunet_jax.io.paths import ZIP, user_path
from raunet_jax.runtime.progress import console


def write_config(folder: str, output: Path) -> str:
    """Writes a commented config for the data in `folder` to a new file, and returns its text.

    A zip is first unpacked into a new folder of its name, beside `output`.
    """
    if output.exists():
        raise InputError(f"{output} exists already. Remove it, or give another --output.")
    if folder.lower().endswith(ZIP) and not user_path(folder).is_dir():
        archive = existing(folder, "The zip")
        if (place := output.parent / archive.stem).exists():
            raise InputError(f"{folder} would be unpacked into {place}, which exists. Give that.")
        unpack(archive, place)
        console.print(f"Unpacked {folder} into {place}")
        folder = str(place)
    found = describe_folder(folder)
    template = shipped_configs()["frames" if found.rank == 2 else "decathlon"].read_text("utf-8")
    _, _, recipe = template.partition("\n\n")  # Its own data section ends at the first empty line.
    text = f"{found.data_yaml}\n{recipe}"
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(text, "utf-8")
    return text
