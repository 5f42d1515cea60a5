"""Each lesion's measures: as a table, and on a page for the surgeon."""

import math
from collections.abc import Iterator, Sequence

from raunet_jax.inference.class_roles import class_roles
from raunet_jax.inference.lesions import Lesion, measure_lesions
from raunet_jax.inference.outputs.writer import Destination, OutputWriter
from raunet_jax.inference.segmenter import Segmentation
from raunet_jax.io.csv_files import write_csv

_TABLE, _PAGE = ".lesions.csv", ".html"


class LesionReportWriter(OutputWriter):
    """A CSV file and an HTML file, which number the lesions alike."""

    ranks = (3,)
    needs_image = True

    def endings(self, result: Segmentation) -> list[str]:
        return [_TABLE, _PAGE]

    def write(self, result: Segmentation, destination: Destination) -> None:
        # Every `predict` loads this file, and only those that write a page need that package.
        from raunet_jax.inference.outputs.planning_page.page import write_planning_page

        assert result.geometry.affine is not None
        roles = class_roles(result.classes, destination.roles)
        lesions = measure_lesions(result.labels, result.geometry.affine, roles)
        vessels = [number for number, role in roles.items() if role == "vessel"]
        with destination.writing(_TABLE) as path:
            write_csv(path, _rows(lesions, result.classes.names, vessels))
        with destination.writing(_PAGE) as path:
            write_planning_page(path, destination.name, result, lesions, roles, destination.colours)


def _rows(
    lesions: Sequence[Lesion], names: Sequence[str], vessels: Sequence[int]
) -> Iterator[list[object]]:
    yield [
        *("lesion", "class", "millilitres", "longest_diameter_mm", "percent_outside_kidney"),
        *(f"distance_mm_to_{names[number]}" for number in vessels),
        *("voxel_i", "voxel_j", "voxel_k"),
    ]
    for place, lesion in enumerate(lesions, 1):
        distances = [lesion.distances.get(number, math.nan) for number in vessels]
        measures = [round(each, 1) for each in (lesion.diameter, 100 * lesion.outside, *distances)]
        yield [place, names[lesion.number], round(lesion.millilitres, 6), *measures, *lesion.centre]
