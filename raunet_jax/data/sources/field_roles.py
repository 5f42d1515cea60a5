"""What the columns of a manifest, and the fields of a path pattern, say of a case."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence

from raunet_jax.data.names.parts import words_of
from raunet_jax.data.names.split_names import usual_split

_GROUPS = {
    "group": "group",
    "patient": "patient|subject|subj|participant|person|pat|pt|pid|mrn",
    "case": "case|operation|surgery|procedure",
    "video": "video|vid|recording",
    "piece": "study|exam|series|session|scan|clip|id",
}
"""From the coarsest to the finest."""
_OTHERS = {
    "split": "(data_?)?(split|subset|set|partition)",
    "fold": "(cv_|k_?)?fold",
    "count": r"name|frame|slice|index|idx|number|n|i|file|filename|time|timestamp|image"
    r"|folder_\d+|unnamed_\d+",
    "unused": "(notes?|comments?|remarks?)(_.*)?|age|sex|gender|diagnosis|modality|scanner|vendor"
    "|manufacturer|annotator|width|height|weight",
}
_ENDING = "(_?(id|uid|no|nr|num|number|name|code|index|idx))?"

type Roles = Mapping[str, str | None]
"""`data.roles`."""


@functools.lru_cache(maxsize=1024)
def spelling(name: str) -> str:
    """One spelling for `Subject ID`, `subjectId` and `subject_id`."""
    return "_".join(words_of(name)).lower()


def given_role(name: str, roles: Roles) -> str | None:
    """The role that `data.roles` gives a column or field."""
    return next((role for key, role in roles.items() if spelling(key) == spelling(name)), None)


def role_of(name: str, roles: Roles) -> str | None:
    """A role of `data.roles`, a kind of group, `fold`, or `count` for one that only numbers cases.

    >>> [role_of(name, {}) for name in ("Subject ID", "subset", "frame_no", "donor")]
    ['patient', 'split', 'count', None]
    """
    known = (
        role
        for role, said in (_GROUPS | _OTHERS).items()
        if re.fullmatch(f"({said}){_ENDING}", spelling(name))
    )
    return given_role(name, roles) or next(known, None)


def having(role: str, names: Iterable[str], roles: Roles) -> list[str]:
    """Those of `names` that have `role`, first any that `data.roles` gives it."""
    found = [name for name in names if role_of(name, roles) == role]
    return sorted(found, key=lambda name: given_role(name, roles) is None)


def group_key(
    names: Sequence[str], rows: Sequence[Mapping[str, str]], roles: Roles
) -> tuple[str | None, bool]:
    """The column or field with the coarsest groups, and whether those are the patients for sure."""
    keys = [
        name
        for kind in _GROUPS
        for name in having(kind, names, roles)
        if kind not in ("case", "piece") or len({row[name] for row in rows}) < len(rows)
    ]
    keys = [key for key in keys if any(row[key] for row in rows)] or keys[:1]
    if not keys or given_role(keys[0], roles):
        return next(iter(keys), None), bool(keys)
    for patient in having("patient", keys, roles)[:1]:
        pairs = {(row[patient], row[keys[0]]) for row in rows}
        return (keys[0] if len(pairs) == len(dict(pairs)) else patient), True
    return keys[0], False


def split_of(row: Mapping[str, str], split: Sequence[str], fold: Sequence[str]) -> str:
    """A case's split, given the keys of each role. A fold divides the training split."""
    own = row[split[0]] if split else ""
    if fold and row[fold[0]] and (not own or usual_split(own) == "train"):
        return "fold" + row[fold[0]].lower().removeprefix("fold")
    return own
