"""Telling the names of splits, such as `Train_set` or `val2017`, from those of patients."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Collection

from raunet_jax.data.names.parts import shared_folders, words_of

_KINDS = {
    "train": "train|training|trainval"
    "|entrenamiento|entrainement|treino|treinamento|addestramento|训练|訓練|学習|학습",
    "validation": "val|valid|validation|validate|validating|dev|devel|development|tune|tuning"
    "|validacion|validacao|validazione|validierung|验证|驗證|検証|검증",
    "test": "test|testing|pruebas?|teste|测试|測試|テスト|테스트",
}
_SHORT = {"tr": "train", "trn": "train", "va": "validation", "ts": "test", "tst": "test"}
"""These may as well be a patient's initials, so they count only beside one another."""
_FILLER = (
    "(?:data)?(?:sets?)?|splits?|lists?|fold|[a-z]"
    "|files|names|ids|cases|images|imgs|videos|frames|scans|vol"
)
_HELD_OUT = re.compile(r"(hold|held)out|eval|evaluation|external|unseen|hidden")
_FOLD = re.compile(r"fold[ _-]?(\d+)", re.IGNORECASE)


@functools.lru_cache(maxsize=4096)
def usual_split(name: str | None) -> str | None:
    """`train`, `validation` or `test`, if `name` says that it is one.

    >>> [usual_split(name) for name in ("Train_set", "val2017", "testA", "Ts", "contest", "ts_1")]
    ['train', 'validation', 'test', 'test', None, None]
    """
    words = _words(name or "")
    kinds = {_kind(word) for word in words} - {None}
    if "train" in kinds and "test" not in kinds:
        return "train"
    return kinds.pop() if len(kinds) == 1 else _SHORT.get("_".join(words))


def is_only_a_split(name: str) -> bool:
    """Whether `name` names a split and nothing else, as `test_list` does and `test_log` not."""
    return bool(usual_split(name)) and all(
        _kind(word) or word in _SHORT or word.isdecimal() or re.fullmatch(_FILLER, word)
        for word in _words(name)
    )


def seems_held_out(name: str) -> bool:
    """Whether `name` is that of cases to keep out of training, without saying what for."""
    words = _words(name)
    pairs = map("".join, itertools.pairwise(words))
    return not usual_split(name) and any(map(_HELD_OUT.fullmatch, [*words, *pairs]))


@functools.lru_cache(maxsize=4096)
def names_a_split(name: str) -> bool:
    """Whether `name` has a word such as `train`, `test` or `holdout`."""
    return bool(usual_split(name)) or seems_held_out(name)


def fold_number(name: str) -> int | None:
    """3 for `fold3` or `Fold_3`."""
    return int(found[1]) if (found := _FOLD.fullmatch(name)) else None


def are_splits(folders: Collection[str]) -> bool:
    """Whether folders that lie side by side are splits, and not patients or videos."""
    kinds = [usual_split(name) for name in folders]
    others = [name for name in folders if not usual_split(name) and not seems_held_out(name)]
    if all(fold_number(name) is not None for name in others) and kinds.count("train") < 3:
        return len(set(kinds)) > 1 or 0 < len(others) == len(folders)
    return kinds.count("train") == 1 and len(others) < 3


def splits_in_names(names: Collection[str]) -> dict[str, str]:
    """The split of each case whose name has one, as a folder or as a word.

    A word of a file's name counts only if every case has one, and some are for training.

    >>> splits_in_names(["p1/a", "p2/a", "test/a"])
    {'test/a': 'test'}
    >>> splits_in_names(["train_1", "testA_1"])
    {'train_1': 'train', 'testA_1': 'test'}
    """
    start = shared_folders(names)
    folders = {name: filter(names_a_split, name[start:].split("/")[:-1]) for name in names}
    by_folder = {name: split for name in names if (split := next(folders[name], None))}
    if not any(usual_split(split) == "train" for split in by_folder.values()):
        by_folder = {n: split for n, split in by_folder.items() if split.lower() not in _SHORT}
    kinds = set(map(usual_split, by_folder.values()))
    if by_folder and (len(kinds) > 1 or len(by_folder) < len(names)):
        return by_folder
    by_word = {}
    for name in names:
        words = (word.lower() for word in words_of(name.rpartition("/")[2]))
        if (word := next(filter(usual_split, words), None)) is None:
            return {}
        by_word[name] = word
    kinds = set(map(usual_split, by_word.values()))
    return by_word if "train" in kinds and len(kinds) > 1 else {}


def _words(name: str) -> list[str]:
    """In lower case, and without accents."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", name))
    return [word.lower() for word in words_of(unicodedata.normalize("NFC", bare))]


@functools.lru_cache(maxsize=4096)
def _kind(word: str) -> str | None:
    endings = "(?:data)?(?:sets?)?(?:list|images|s?daten|集)?"
    return next((k for k, said in _KINDS.items() if re.fullmatch(f"({said}){endings}", word)), None)
