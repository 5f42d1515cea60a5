"""Trains on synthetic phantoms, segments unseen ones, and shows the scores and a picture."""

import argparse
import sys

from raunet_jax import cli
from raunet_jax.config import load_config

_SHOWN = {"renal": 2, "instruments": 6}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=list(_SHOWN), default="renal")
    parser.add_argument("--workdir", metavar="RUN", help="default: runs/demo_<kind>")
    cli.add_overrides(parser, "train.steps=100")


def run(args: argparse.Namespace) -> None:
    config = load_config(f"demo_{args.kind}", args.set)

    import rich
    from etils import epath

    from raunet_jax import io
    from raunet_jax.data.sources import find_dataset
    from raunet_jax.evaluation.output import REPORT_FILE, scores_table
    from raunet_jax.experiment.run import train
    from raunet_jax.experiment.scoring import evaluate
    from raunet_jax.experiment.trained import open_model
    from raunet_jax.io.staging import local_output
    from raunet_jax.overlay import overlay_sheet

    folder = epath.Path(args.workdir or f"runs/demo_{args.kind}").expanduser()
    train(config, folder)

    model, test, rows = open_model(folder), folder / "test", []
    classes, ending = model.classes, ".nii.gz" if args.kind == "renal" else ".png"
    for case in find_dataset(config.data).test:
        scan, truth = case.read(classes)
        masks = {"truth": truth, "prediction": model.predictor(scan).labels}
        io.write_image(test / "images" / (case.name + ending), scan)
        for name, mask in masks.items():
            io.write_mask(test / name / (case.name + ending), mask, scan.geometry, classes)
        rows.append((case.name, scan, masks))
    with local_output(folder / "overlay.png") as draft:
        overlay_sheet(rows[: _SHOWN[args.kind]], classes).save(draft)
    scores = evaluate(
        test / "prediction", test / "truth", test / "scores", model=folder, images=test / "images"
    )
    rich.print(scores_table(scores, "Unseen synthetic phantoms"))
    print("These scores show that the code runs. They say nothing of accuracy on patients.")
    print(f"The picture is {folder / 'overlay.png'}, and the report {folder / REPORT_FILE}")


if __name__ == "__main__":
    sys.exit(cli.main(sys.modules[__name__]))
