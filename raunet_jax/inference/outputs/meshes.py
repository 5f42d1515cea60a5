"""A smooth surface of each structure."""

import re
import unicodedata

from etils import epath

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.inference.meshing import smooth_mesh
from raunet_jax.inference.outputs.writer import Destination, OutputWriter, with_ending
from raunet_jax.inference.segmenter import Segmentation
from raunet_jax.io.mesh_files import is_own_stl, write_glb, write_stl
from raunet_jax.ops.run_lengths import tally
from raunet_jax.overlay import class_colours

_GLB = ".glb"
_SLUG_BYTES = 60


class MeshWriter(OutputWriter):
    """An STL for each structure that has voxels, and if any has, one GLB of them all."""

    ranks = (3,)

    def endings(self, result: Segmentation) -> list[str]:
        return [_GLB, *_stl_endings(result.classes)]

    def earlier_endings(self, result: Segmentation, base: epath.Path) -> list[str]:
        endings = self.endings(result)
        if with_ending(base, _GLB).exists():
            pattern = re.compile(re.escape(base.name) + r"(\.[\w-]+\.stl)")
            matches = ((pattern.fullmatch(path.name), path) for path in base.parent.iterdir())
            endings += [match[1] for match, path in matches if match and is_own_stl(path)]
        return endings

    def write(self, result: Segmentation, destination: Destination) -> None:
        classes, (voxels, _) = result.classes, tally(result.labels)
        colours, structures = class_colours(classes, destination.colours), []
        for number, ending in zip(classes.foreground, _stl_endings(classes), strict=True):
            if voxels[number]:
                mesh = smooth_mesh(result.labels == number, io.as_itk_places(result.geometry))
                with destination.writing(ending) as path:
                    write_stl(path, mesh)
                structures.append((classes.names[number], colours[number], mesh))
        if structures:
            with destination.writing(_GLB) as path:
                write_glb(path, structures)


def _stl_endings(classes: ClassTable) -> list[str]:
    """For each foreground class, its name made safe for a file."""
    slugs: list[str] = []
    for number in classes.foreground:
        name = unicodedata.normalize("NFKC", classes.names[number]).casefold()
        words = "_".join(re.findall(r"\w+", name))
        slug = words.encode()[:_SLUG_BYTES].decode(errors="ignore") or "class"
        slugs.append(f"{slug}-{number}" if slug in slugs else slug)
    return [f".{slug}.stl" for slug in slugs]
