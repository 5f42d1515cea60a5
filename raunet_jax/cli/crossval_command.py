"""Trains every fold, or resumes, and gives one summary and one ensemble."""

import argparse
from pathlib import Path

from raunet_jax.cli import options
from raunet_jax.config import apply_overrides, load_config
from raunet_jax.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser, required=False)
    parser.add_argument(
        "--workdir",
        metavar="FOLDER",
        help="for the folds and the summary (default: runs/<config>_crossval); given alone, it "
        "resumes them",
    )
    options.add_hosts(parser)


def run(args: argparse.Namespace) -> None:
    if not (args.config or args.workdir):
        raise InputError("Give --config to start a cross-validation, or --workdir to resume one.")
    config = load_config(args.config, args.set) if args.config else None
    options.join_hosts(args)

    import rich
    from rich import box
    from rich.table import Table

    from raunet_jax.evaluation.display import TITLES, scores_table, shown
    from raunet_jax.evaluation.score_files import REPORT_FILE
    from raunet_jax.runtime.hosts import is_first_host
    from raunet_jax.workflows.crossval import crossval, stored_config

    workdir = args.workdir or Path("runs", f"{Path(args.config).stem}_crossval")
    result = crossval(config or apply_overrides(stored_config(workdir), args.set), workdir)
    if not is_first_host():
        return
    rich.print(scores_table(result.before, "Out of fold, before post-processing"))
    if result.postprocessing:
        rich.print(scores_table(result.after, "Out of fold, after post-processing"))
    key = result.after.headline
    title = f"Mean {TITLES[key]} by fold"
    table = Table("fold", "cases", "before", "after", title=title, box=box.SIMPLE_HEAD)
    for each in result.folds:
        means = (shown(key, scores["mean"]) for scores in (each.before, each.after))
        table.add_row(str(each.fold), str(each.cases), *means)
    rich.print(table)
    print(*result.notes, sep="\n")
    print(f"The ensemble is {workdir}, and its report is {workdir}/{REPORT_FILE}")
