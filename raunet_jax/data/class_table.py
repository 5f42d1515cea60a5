"""The classes of a data set, from its config or from what the data declares."""

from raunet_jax.config.data_settings import READING, DataSettings
from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.regions import Region, make_regions
from raunet_jax.core.text import quoted, some


def class_table(settings: DataSettings, declared: ClassTable | None) -> ClassTable:
    """`data.classes`, or else the `declared` ones, with `data.background` first."""
    declared = declared or ClassTable((), ())
    classes = settings.class_values or {
        name: kept
        for name, values in zip(declared.names, declared.values, strict=True)
        if (kept := tuple(value for value in values if value not in settings.ignore))
    }
    if not 2 <= len(classes) <= IGNORE:
        raise InputError(
            f"The data has {len(classes)} classes, but 2 to {IGNORE} are needed, counting the "
            "background. Set data.classes, where a class may list several label values."
        )
    background = _background(settings, declared, list(classes))
    names = sorted(classes, key=lambda name: name != background)
    used = {value for values in classes.values() for value in values}
    ignore = dict.fromkeys(v for v in (*settings.ignore, *declared.ignore) if v not in used)
    return ClassTable(
        names=tuple(names),
        values=tuple(classes[name] for name in names),
        ignore=tuple(ignore),
        background=background is not None,
        segment_order=settings.segment_order or declared.segment_order,
        regions=_regions(settings, declared, names, background),
        **settings.model_dump(include=set(READING)),
    )


def _regions(
    settings: DataSettings, declared: ClassTable, names: list[str], background: str | None
) -> tuple[Region, ...]:
    members = settings.regions
    if members is None:
        members = {} if settings.classes else declared.region_members
    if members and background is None:
        raise InputError("data.regions need a class for what is in none. Set data.background.")
    try:
        return make_regions(members, names)
    except InputError as error:
        origin = "data.regions" if settings.regions else "data.regions, as the data declares them"
        raise InputError(f"{origin}: {error}") from error


def _background(settings: DataSettings, declared: ClassTable, names: list[str]) -> str | None:
    wanted = settings.background
    if wanted is None:
        return None
    if settings.classes is None and wanted == DataSettings.model_fields["background"].default:
        return names[0] if declared.background and names[0] == declared.names[0] else None
    for name in sorted(names, key=lambda name: name != wanted):
        if name.casefold() == wanted.casefold():
            return name
    raise InputError(
        f"data.background is {wanted!r}, which is not one of the classes: {some(names)}. Set it "
        f"to the class that is the background, as in `background: {quoted(names[0])}`, or to null "
        "if every class is to be scored."
    )
