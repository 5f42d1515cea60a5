"""Which files of a folder are images and which are labels, and the cases that they form."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from etils import epath

from raunet_jax.config.data_settings import PathPatterns
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import some
from raunet_jax.data.label_formats import open_labels
from raunet_jax.data.names.split_names import usual_split
from raunet_jax.data.sources.field_roles import Roles, group_key, having, role_of, split_of
from raunet_jax.data.sources.folders import children
from raunet_jax.data.sources.listing import FileCase, Listing
from raunet_jax.data.sources.patterns import Fields, Pattern, levels_of


@dataclass(frozen=True)
class Layout:
    """The patterns of the images, one per channel, and of the labels."""

    images: tuple[Pattern, ...]
    label: Pattern

    @classmethod
    def of(cls, images: Sequence[str], label: str) -> "Layout":
        return cls(tuple(map(Pattern, images)), Pattern(label))

    @property
    def patterns(self) -> tuple[Pattern, ...]:
        return (*self.images, self.label)

    def role(self, path: epath.Path, levels: Sequence[str] = ()) -> tuple[Pattern | None, Fields]:
        """The pattern that best fits the end of `path`, and its fields.

        `a_mask.png` fits both `{name}.png` and `{name}_mask.png`, and belongs to the second.
        Another suffix is no bar, since new images need not have the format of the old.

        Args:
          levels: `levels_of(path)`, or the end of them, if they are at hand.
        """
        levels = levels or levels_of(path)
        fitting = [(p, fields) for p in self.patterns if (fields := p.match(levels)) is not None]
        if len(fitting) < 2:
            return fitting[0] if fitting else (None, {})
        return max(fitting, key=lambda f: (f[0].allows_suffix(path), len(f[0].fixed), f[0].suffix))

    def list_cases(self, root: epath.Path, roles: Roles | None = None) -> Listing[FileCase]:
        """The cases under `root`, paired by their fields."""
        found: dict[frozenset[tuple[str, str]], dict[Pattern, list[epath.Path]]] = defaultdict(dict)
        for pattern in self.patterns:
            for path in pattern.find(root):
                role, fields = self.role(path)
                if role is pattern:
                    found[frozenset(fields.items())].setdefault(pattern, []).append(path)
        keys, rows, roles = self.label.fields, list(map(dict, found)), roles or {}
        group, is_patient = group_key(keys, rows, roles)
        sides = having("split", keys, roles), having("fold", keys, roles)
        labelled = {split_of(dict(key), *sides) for key in found if self.label in found[key]}
        # A field that follows the group only divides it.
        outer = keys[: keys.index(group)] if group else keys
        unclear: dict[str, dict[str, str]] = {key: {} for key in outer if not role_of(key, roles)}
        if len(unclear) == 1 and set(keys) <= {*unclear, *sides[0], *sides[1]}:
            unclear = {}  # It is all that tells the cases apart, so it is their name.
        cases, splits, problems = [], {}, []
        for fields, files in zip(rows, found.values(), strict=True):
            split = split_of(fields, *sides)
            if usual_split(split) == "test" and split not in labelled:
                continue  # Public test sets come without labels.
            if problem := self._problem(root, fields, files):
                problems.append(problem)
                continue
            name = self.images[0].case_name(fields)
            images = tuple(files[pattern][0] for pattern in self.images)
            labels = open_labels(files[self.label][0])
            cases.append(FileCase(name, fields[group] if group else name, images, labels))
            if split:
                splits[name] = split
            for key, values in unclear.items():
                values[name] = fields[key]
        return Listing(
            cases,
            splits,
            problems=problems,
            groups="patients" if is_patient else "given" if group else None,
            unclear=unclear,
        )

    def _problem(
        self, root: epath.Path, fields: Fields, files: dict[Pattern, list[epath.Path]]
    ) -> str | None:
        present = next(iter(files.values()))[0]
        for pattern in self.patterns:
            what = "label" if pattern is self.label else "image"
            if pattern not in files:
                what = "image channel" if what == "image" and len(self.images) > 1 else what
                return (
                    f"{present} has no {what}: nothing matches {root / pattern.fill(fields)}. "
                    "Add that file, or move this one away."
                )
            if len(files[pattern]) > 1:
                return (
                    f"{some(files[pattern])} all match {pattern.text!r} as the {what} of one case. "
                    f"Keep one, or make data.{what}s tell them apart with a suffix or a field."
                )
        return None


def layout_of(patterns: PathPatterns | None) -> Layout | None:
    """The layout of `data.images` and `data.labels`, if they are set."""
    if patterns is None or patterns.labels is None:
        return None
    return Layout.of(patterns.images, patterns.labels)


def list_patterns(root: epath.Path, layout: Layout, roles: Roles) -> Listing[FileCase]:
    """The cases of `layout`, refusing a pattern that matches nothing at all."""
    listing = layout.list_cases(root, roles)
    for pattern in () if listing.cases else layout.patterns:
        if next(pattern.find(root), None) is None:
            key = "labels" if pattern is layout.label else "images"
            raise InputError(
                f"data.{key}: nothing under {root} matches {pattern.text!r}. That folder holds "
                f"{some(path.name for path in children(root)) or 'nothing'}. Check data.root and "
                "the pattern; `raunet init FOLDER` works out the patterns of most folders."
            )
    return listing
