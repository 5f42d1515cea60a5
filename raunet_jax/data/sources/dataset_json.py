"""The `dataset.json` of the Decathlon and of nnU-Net: channels, classes and regions."""

import re
from dataclasses import replace

from pydantic import AliasChoices, BaseModel, Field

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.regions import make_regions
from raunet_jax.data.case import Modality

DESCRIPTION = "dataset.json"


class _Files(BaseModel):
    images: list[str]
    label: str


class DatasetJson(BaseModel):
    """The keys that matter here."""

    labels: dict[str, int | list[int] | str] = {}
    regions_class_order: list[int] | None = None
    channels: dict[str, str] = Field({}, validation_alias=AliasChoices("channel_names", "modality"))
    dataset: dict[str, _Files] = {}

    def modalities(self) -> tuple[Modality, ...]:
        """What each channel holds."""
        numbers = sorted(self.channels, key=lambda number: (len(number), number))
        return tuple(_modality(self.channels[number].lower()) for number in numbers)

    def classes(self) -> ClassTable:
        """The declared classes, with their regions.

        Raises:
          InputError: saying what keeps `labels` from naming them.
        """
        values: dict[str, list[int]] = {}
        has_regions = False
        for key, entry in self.labels.items():
            if isinstance(entry, str) and key.isdecimal():
                values.setdefault(entry, []).append(int(key))
                continue
            entries = entry if isinstance(entry, list) else [entry]
            if not entries or not all(str(each).isdecimal() for each in entries):
                raise InputError(f"labels.{key} must be a number or a list of numbers.")
            values[key] = list(map(int, entries))
            has_regions |= len(entries) > 1
        ignore = values.pop("ignore", [])
        if not has_regions:
            return _table(values, ignore)
        return _with_regions(values, ignore, self.regions_class_order or [])


def _table(values: dict[str, list[int]], ignore: list[int]) -> ClassTable:
    every = [value for numbers in values.values() for value in numbers]
    if not any(every) or len(set(every)) < len(every):
        raise InputError("labels must name a value above 0, and none twice.")
    if 0 not in every + ignore:
        values.setdefault("background", []).insert(0, 0)
    names = sorted(values, key=lambda name: min(values[name]))
    return ClassTable(
        tuple(names), tuple(tuple(values[n]) for n in names), tuple(ignore), 0 not in ignore
    )


def _with_regions(values: dict[str, list[int]], ignore: list[int], order: list[int]) -> ClassTable:
    """The file names only the regions, so each class is named for the one that it paints."""
    regions = {name: own for name, own in values.items() if any(own)}
    painted = dict(zip(order, regions, strict=False))
    is_one_each = len(order) == len(painted) == len(regions)
    if not is_one_each or any(value not in regions[name] for value, name in painted.items()):
        raise InputError(
            f"regions_class_order is {order}, but it must give each of the {len(regions)} regions "
            "a different one of that region's own values."
        )
    names = {value: f"label_{value}" for own in regions.values() for value in own}
    names[0] = "background"
    for value, name in painted.items():
        if {*regions[name]} == {value}:
            names[value] = name
        elif f"{name}_only" not in regions:
            names[value] = f"{name}_only"
    table = _table({name: [value] for value, name in names.items()}, ignore)
    members = {name: [names[v] for v in (value, *regions[name])] for value, name in painted.items()}
    return replace(table, regions=make_regions(members, table.names))


def _modality(channel: str) -> Modality:
    if channel == "nonorm":
        return "unscaled"
    return "ct" if {"ct", "cta"} & set(re.findall("[a-z]+", channel)) else "other"
