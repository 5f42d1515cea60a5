"""The demo: train on phantoms, segment unseen ones, score them and draw them."""

from etils import epath

from raunet_jax import io
from raunet_jax.config import Config
from raunet_jax.core.geometry import KINDS
from raunet_jax.data.dataset import find_dataset
from raunet_jax.evaluation.scores import Scores
from raunet_jax.inference.outputs.mask import MASK_ENDINGS
from raunet_jax.io.staging import local_output
from raunet_jax.overlay import overlay_sheet
from raunet_jax.workflows.evaluate import evaluate
from raunet_jax.workflows.predict import open_model
from raunet_jax.workflows.train import train

PICTURE_FILE = "overlay.png"

_SHOWN = {"volume": 2, "frame": 6}


def demo(config: Config, folder: epath.Path) -> Scores:
    """Trains in `folder`, and leaves the test cases and their masks there, under `test`."""
    train(config, folder)
    model, test, rows = open_model(folder), folder / "test", []
    classes, kind = model.classes, KINDS[model.segmenter.rank]
    for case in find_dataset(config.data).test:
        (scan, truth), file = case.read(classes), case.name + MASK_ENDINGS[kind]
        masks = {"truth": truth, "prediction": model.segmenter(scan).labels}
        io.write_image(test / "images" / file, scan)
        for name, mask in masks.items():
            io.write_mask(test / name / file, mask, scan.geometry, classes)
        rows.append((case.name, scan, masks))
    with local_output(folder / PICTURE_FILE) as draft:
        overlay_sheet(rows[: _SHOWN[kind]], classes).save(draft)
    return evaluate(
        test / "prediction", test / "truth", test / "scores", model=folder, images=test / "images"
    )
