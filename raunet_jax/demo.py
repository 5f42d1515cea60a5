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
    from raunet_jax.evaluation.output import scores_table
    from raunet_jax.evaluation.scores import score
    from raunet_jax.experiment.run import train
    from raunet_jax.experiment.trained import open_runs
    from raunet_jax.io.staging import local_output
    from raunet_jax.metrics import confusion_matrix
    from raunet_jax.ops import process
    from raunet_jax.overlay import overlay_sheet

    process.cache_compilations()
    process.keep_freed_memory()
    folder = epath.Path(args.workdir or f"runs/demo_{args.kind}").expanduser()
    train(config, folder)

    predict, rows, counts = open_runs(folder), [], {}
    classes, ending = predict.classes, ".nii.gz" if args.kind == "renal" else ".png"
    for case in find_dataset(config.data).test:
        scan, truth = case.read(classes)
        masks = {"truth": truth, "prediction": predict(scan).labels}
        io.write_image(folder / "test" / "images" / (case.name + ending), scan)
        for name, mask in masks.items():
            io.write_mask(
                folder / "test" / name / (case.name + ending), mask, scan.geometry, classes
            )
        counts[case.name] = confusion_matrix(truth, masks["prediction"], len(classes))
        rows.append((case.name, scan, masks))
    with local_output(folder / "overlay.png") as draft:
        overlay_sheet(rows[: _SHOWN[args.kind]], classes).save(draft)
    rich.print(scores_table(score(counts, classes), "Unseen synthetic phantoms"))
    print("These scores show that the code runs. They say nothing of accuracy on patients.")
    print(f"The picture is {folder / 'overlay.png'}")


if __name__ == "__main__":
    sys.exit(cli.main(sys.modules[__name__]))
