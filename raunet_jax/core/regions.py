"""Regions: unions of classes that may overlap, each of which has a sigmoid output of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from raunet_jax.core.errors import InputError
from raunet_jax.core.text import some


@dataclass(frozen=True)
class Region:
    """A mask is made by painting the regions in order, each over those before it.

    Attributes:
      classes: the numbers of the classes that it holds. It is painted with the first.
    """

    name: str
    classes: tuple[int, ...]


def make_regions(members: Mapping[str, Sequence[str]], names: Sequence[str]) -> tuple[Region, ...]:
    """Each region is painted with the first of its classes that no later one is painted with.

    Args:
      members: the names of each region's classes, in the order of painting.
      names: of all classes, with the background first.

    Raises:
      InputError: if these regions cannot make a mask of those classes.

    >>> make_regions({"organ": ["tumour", "kidney"], "mass": ["tumour"]}, ["", "kidney", "tumour"])
    (Region(name='organ', classes=(1, 2)), Region(name='mass', classes=(2,)))
    """
    used = {member for own in members.values() for member in own}
    if strangers := sorted(used - {*names[1:]}):
        raise InputError(f"{strangers[0]} is no foreground class. Choose among {some(names[1:])}.")
    if members and (left_out := [name for name in names[1:] if name not in used]):
        raise InputError(f"the class {left_out[0]} is in no region. Add it to one.")
    later: list[Region] = []
    for name, own in reversed(list(members.items())):
        if name in names and {*own} != {name}:
            raise InputError(f"{name} is a class already. Give the region another name.")
        numbers = list(dict.fromkeys(map(names.index, own)))
        free = [number for number in numbers if all(number != r.classes[0] for r in later)]
        if not free or any({*numbers} <= {*region.classes} for region in later):
            raise InputError(
                f"{name} would be painted over by the regions after it. List the largest first."
            )
        later.insert(0, Region(name, (free[0], *sorted({*numbers} - {free[0]}))))
    return tuple(later)
