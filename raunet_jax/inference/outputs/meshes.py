"""A smooth surface of each structure."""

import re

from etils import epath

from raunet_jax.core.classes import ClassTable
from raunet_jax.inference.outputs.file_names import class_file_names
from raunet_jax.inference.outputs.writer import Destination, OutputWriter, with_ending
from raunet_jax.inference.segmenter import Segmentation
from raunet_jax.io.mesh_files import is_own_stl, write_glb, write_stl
from raunet_jax.overlay import class_colours

_GLB = ".glb"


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
        classes = result.classes
        colours, structures = class_colours(classes, destination.colours), []
        for number, ending in zip(classes.foreground, _stl_endings(classes), strict=True):
            if mesh := result.meshes.get(number):
                with destination.writing(ending) as path:
                    write_stl(path, mesh)
                structures.append((classes.names[number], colours[number], mesh))
        if structures:
            with destination.writing(_GLB) as path:
                write_glb(path, structures)


def _stl_endings(classes: ClassTable) -> list[str]:
    return [f".{name}.stl" for name in class_file_names(classes).values()]
