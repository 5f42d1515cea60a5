"""What the columns of a manifest, and the fields of a path pattern, say of a case."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence

from raunet_jax.data.names.numbering import one_spelling
from raunet_jax.data.names.parts import words_of
from raunet_jax.data.names.split_names import seems_held_out, usual_split

_GROUPS = {
    "group": "group",
    "patient": "patient|subject|subj|participant|person|pat|pt|pid|mrn",
    "case": "case|operation|surgery|procedure",
    "video": "video|vid|recording",
    "piece": "study|exam|series|session|scan|clip|id",
}
"""From the coarsest to the finest."""
_OTHERS = {
    "split": "(data_?)?(split|subset|set|partition)"
    "|(is|in|for)_(train(ing)?|val(id(ation)?)?|test(ing)?|h[eo]ld_?out)(_set)?",
    "fold": "(cv_|k_?)?fold",
    "count": r"name|frame|slice|index|idx|number|n|i|file|filename|time|timestamp|image"
    r"|folder_\d+|unnamed_\d+",
    "unused": "(notes?|comments?|remarks?)(_.*)?|age|sex|gender|diagnosis|modality|scanner|vendor"
    "|manufacturer|annotator|width|height|weight|site|centre|center|hospital|institution|year",
}
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "y", "x"), True) | dict.fromkeys(
    ("0", "0.0", "false", "no", "n", ""), False
)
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
        if kind not in ("case", "piece") or _repeats([row[name] for row in rows])
    ]
    keys = [key for key in keys if any(row[key] for row in rows)] or keys[:1]
    if not keys or given_role(keys[0], roles):
        return next(iter(keys), None), bool(keys)
    for patient in having("patient", keys, roles)[:1]:
        pairs = {(row[patient], row[keys[0]]) for row in rows}
        return (keys[0] if len(pairs) == len(dict(pairs)) else patient), True
    return keys[0], False


def _repeats(ids: Sequence[str]) -> bool:
    return len(set(one_spelling(ids).values())) < len(ids)


def split_of(row: Mapping[str, str], split: Sequence[str], fold: Sequence[str]) -> str:
    """A case's split, given the keys of each role. A fold divides the training split."""
    own = _stated(row, split)
    if fold and row[fold[0]] and (not own or usual_split(own) == "train"):
        return "fold" + row[fold[0]].lower().removeprefix("fold")
    return own


def _stated(row: Mapping[str, str], split: Sequence[str]) -> str:
    """The split that columns give by its name, or by a yes or no as `is_test` does."""
    flags, texts = {}, []
    for key in split:
        kind = usual_split(key) or ("holdout" if seems_held_out(key) else "")
        if kind and row[key].lower() in _FLAGS:
            flags[kind] = _FLAGS[row[key].lower()]
        else:
            texts.append(row[key])
    held_out = [kind for kind, is_raised in flags.items() if is_raised and kind != "train"]
    rest = "" if not flags else "train" if flags.get("train", True) else "test"
    return next(iter([*held_out, *texts]), rest)
