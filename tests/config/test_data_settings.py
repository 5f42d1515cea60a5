import pytest
from pydantic import ValidationError

from raunet_jax.config.data_settings import DataSettings

PHANTOMS = {"kind": "renal", "shape": [16, 16, 16]}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"manifest": "a.csv", "tfds": {"name": "x"}}, "manifest and tfds"),
        ({"images": "{n}.jpg", "labels": "{n}.png", "phantoms": PHANTOMS}, "images and phantoms"),
        ({"phantoms": PHANTOMS, "ignore": [1]}, "their own classes"),
        ({"images": "{n}.jpg"}, "go together"),
        ({"labels": "{n}.jpg"}, "go together"),
        ({"images": "{n}.png", "labels": "{n}.png"}, "must all differ"),
        ({"images": "{g}/{n}.jpg", "labels": "{n}.png"}, "need the same"),
        ({"images": "i/*.jpg", "labels": "l/*.png"}, "needs a field"),
        ({"images": "{g}/{n.jpg", "labels": "{g}/{n}.png"}, "needs a field"),
        ({"images": "/i/{n}.jpg", "labels": "{n}.png"}, "inside data.root"),
        ({"images": "**/{n}.jpg", "labels": "{n}.png"}, "not supported"),
        ({"classes": {"a": [0, 1], "b": 1}}, "both classes.a and classes.b"),
        ({"classes": {"a": "#FF0000", "b": "#ff0000"}}, "both classes.a and classes.b"),
        ({"classes": {"a": 0, "b": 1}, "ignore": [1]}, "both ignore and classes.b"),
        ({"classes": {"a": 0, "b": []}}, "classes.b has no label value"),
        ({"classes": {"a": 1}}, "2 to 255"),
        ({"classes": {f"c{i}": i for i in range(256)}}, "2 to 255"),
        ({"split": {"validation": ["a"], "fold": 1}}, "no effect"),
    ],
)
def test_inconsistent_settings_are_refused(given, message):
    with pytest.raises(ValidationError, match=message):
        DataSettings(**given)


def test_colours_are_lower_cased_and_segment_names_are_not():
    settings = DataSettings(classes={"a": "#FFAA00", "b": ["Liver", 2]}, ignore="#ABCDEF")
    assert settings.class_values == {"a": ("#ffaa00",), "b": ("Liver", 2)}
    assert settings.ignore == ("#abcdef",)


def test_settings_survive_being_saved():
    settings = DataSettings(
        images=["a\\{n}.nii", "./b/{n}.nii"],
        labels="{n}.nii",
        classes={f"c{i}": i for i in range(255)},
        split={"validation": 5, "test": [7, "x"]},
    )
    assert settings.patterns.images == ("a/{n}.nii", "b/{n}.nii")
    assert (settings.split.validation, settings.split.test) == (("5",), ("7", "x"))
    assert DataSettings.model_validate_json(settings.model_dump_json()) == settings
