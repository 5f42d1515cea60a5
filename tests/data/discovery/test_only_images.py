import numpy as np
import pytest

from raunet_jax import io
from raunet_jax.config.data_settings import PathPatterns
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.discovery.find_inputs import find_inputs
from raunet_jax.data.discovery.hidden_words import hidden
from raunet_jax.data.discovery.pair_predictions import pair_predictions
from raunet_jax.data.sources.passed_over import PassedOver

VIDEOS = PathPatterns(images=["{group}/images/{name}.*"], labels="{group}/masks/{name}.*")
KITS = PathPatterns(images=["{group}/imaging.nii.gz"], labels="{group}/segmentation.nii.gz")
INSTANCE = "{g}/instances/kidney_instance-{n}_annotation-1.nii.gz"


@pytest.fixture
def make(draw, tmp_path):
    """Writes noise as the `images`, and bands as the `masks`, for two groups of two cases."""

    def write(images, masks=()):
        def names(texts):
            return sorted({t.format(g=g, n=n) for t in texts for g in ("g1", "g2") for n in "12"})

        for name in names(images):
            grid = Geometry((12, 6, 4), np.eye(4)) if ".nii" in name else Geometry((12, 8))
            noise = np.random.default_rng(0).integers(0, 255, (*grid.shape, 1), np.uint8)
            io.write_image(tmp_path / name, Scan(noise, grid))
        for name in names(masks):
            draw(name)
        return names(images), names(masks)

    return write


def counts(passed):
    return {reason: len(files) for reason, files in passed.files.items()}


@pytest.mark.parametrize("knows_layout", [True, False])
@pytest.mark.parametrize(
    ("patterns", "images", "masks"),
    [
        (VIDEOS, ["{g}/images/{n}.png"], ["{g}/masks/{n}.png", "{g}/masks_2/{n}.png"]),
        (VIDEOS, ["{g}/images/{n}.png"], ["{g}/masks/{n}.png", "{g}/second_rater/{n}.png"]),
        (VIDEOS, ["{g}/images/{n}.png", "{g}/right/{n}.png"], ["{g}/ground_truth/{n}.png"]),
        (KITS, ["{g}/imaging.nii.gz"], ["{g}/segmentation.nii.gz", INSTANCE]),
        (KITS, ["{g}/imaging.nii.gz", "new{n}.nii.gz"], [INSTANCE]),
        (VIDEOS, ["{n}.png"], ["{n}_mask.png", "{n}_lee.png"]),
        (VIDEOS, ["to_seg/a{n}.png", "with_mask/b{n}.png", "c{n}.png", "c{n}_left.png"], []),
        (VIDEOS, ["{g}/{n}.png"], []),
    ],
)
def test_only_images_are_inputs(make, tmp_path, patterns, images, masks, knows_layout):
    images, masks = make(images, masks)
    passed = PassedOver()
    inputs = find_inputs(tmp_path, patterns if knows_layout else None, 1, passed=passed)
    assert sorted(str(each.paths[0].relative_to(tmp_path)) for each in inputs) == images
    assert counts(passed) == ({"that are labels": len(masks)} if masks else {})


def test_images_of_few_colours_are_still_images(make, tmp_path):
    make([], ["{g}/{n}.png"])
    assert len(find_inputs(tmp_path, None, 3)) == 4


def test_every_file_is_an_input_or_is_counted(touch):
    root = touch("a.jpg", "a.png", "n.txt", "b.xyz", ".DS_Store", "ct/.", "v.mhd", "v.raw")
    (root / "v.mhd").write_text("ElementDataFile = v.raw\n")
    passed = PassedOver()
    inputs = find_inputs(root, None, 3, passed=passed, is_output=lambda p: p.name == "a.png")
    assert [each.name for each in inputs] == ["a", "ct", "v"]
    assert sorted(counts(passed).values()) == [1, 1, 2]
    assert f"2 file(s) of no format that is read, such as {root}/b.xyz" in "".join(passed.lines())
    with pytest.raises(InputError, match="nothing but what predict wrote"):
        find_inputs(root, None, 3, is_output=lambda _: True)


@pytest.mark.parametrize("word", ["manual", hidden("manual"), "*"])
def test_a_bundle_finds_the_inputs_of_its_run(touch, word):
    root = touch("a.png", "b_1.png", "b_1_manual.png", "c_2.png", "d_x.png", "e_3_4.png")
    patterns = PathPatterns(images=["{name}.*"], labels=f"{{name}}_{word}.*")
    names = [each.name for each in find_inputs(root, patterns, 3)]
    assert names == ["a", "b_1", "c_2", "d_x", "e_3_4"]


@pytest.mark.parametrize(
    ("patterns", "predicted", "truths", "count"),
    [
        (VIDEOS, ["{g}/images/{n}.png"], ["{g}/masks/{n}.png", "{g}/rater/{n}.png"], 4),
        (VIDEOS, ["{g}/images/{n}.png", "{g}/rater/{n}.png"],
         ["{g}/masks/{n}.png", "{g}/rater/{n}.png"], 8),
        (KITS, ["{g}/imaging.nii.gz", INSTANCE], ["{g}/segmentation.nii.gz", INSTANCE], 8),
        (None, ["{g}/segmentation.nii.gz"], ["{g}/segmentation.nii.gz", INSTANCE], 4),
    ],
)  # fmt: skip
def test_only_the_labels_are_truths(make, tmp_path, patterns, predicted, truths, count):
    _, labels = make([], [f"t/{truths[0]}"])
    make([], [*(f"p/{text}" for text in predicted), f"t/{truths[1]}"])
    passed = PassedOver()
    pairs = pair_predictions(tmp_path / "p", tmp_path / "t", patterns, passed=passed)
    assert [str(pair.truth.path.relative_to(tmp_path)) for pair in pairs] == labels
    assert list(counts(passed).values()) == [count]
