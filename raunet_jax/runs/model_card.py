"""A bundle's model card, in Markdown. It counts cases, and names none."""

import json
import re
from collections.abc import Sequence

import jax

from raunet_jax.core.classes import ClassTable
from raunet_jax.evaluation.display import TITLES, interval_note, mean_note, shown, summary_rows
from raunet_jax.evaluation.scores import Scores
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.runs.stablehlo import PROGRAM_FILE

_CARD = """\
# A segmentation model from raunet_jax {version}

This is research software, not a medical device. It has been checked on no data but that below.
{unfinished}
- Network: `{config.model.name}`, after {steps} with the loss `{config.loss.name}`.
- Data: {data}.
- Preprocessing: {plan}. `bundle.json` has the exact numbers, under `plan`.

## Classes

{classes}

## Scores

{scores}

## Training

These sections of its config are not needed to predict.

```yaml
{recipe}
```

"""
_CONVERTED_CARD = """\
# A segmentation model from nnU-Net v2

This is research software, not a medical device. It was converted by raunet_jax, which has no record
of its training or its scores. The licence of the original weights applies.

- Network: the {encoder} U-Net, averaged over {spec.folds} fold(s).
- Preprocessing: {spec.plan}. `bundle.json` has the exact numbers, under `plan`.
- Axes: {axes}.

## Classes

{classes}

"""
_CAUTION = "They may have chosen the weights, so expect less on new ones."
_USE = """\
## Use

```sh
raunet predict --model THIS_FOLDER --input scans --output masks
```

`weights.safetensors` holds the weights.
"""
_PROGRAM = """
`{program}` holds the network with its weights, and needs
only JAX {jax} or later, with `flatbuffers`. It maps one preprocessed float32 window, whose axes are
{axes}, to {logits}:

```python
import pathlib

import jax
import numpy as np

network = jax.export.deserialize(bytearray(pathlib.Path("{program}").read_bytes()))
logits = network.call(np.zeros({shape}, np.float32))
```
"""


def model_card(record: RunRecord, step: int, scores: Scores | None, unfinished: bool) -> str:
    """The card of a run's weights after `step`."""
    trained, validated = (len(record.split[side]) for side in ("train", "validation"))
    origin = f"On the validation cases. {_CAUTION}"
    return _trained_card(
        record,
        unfinished="\n**Its training run was unfinished when it was exported.**\n" * unfinished,
        steps=f"{step} of {record.steps} steps",
        data=f"{trained} {_kind(record)} to train on, and {validated} others to validate on",
        scores=_scores(scores, origin) if scores else "These weights were not validated.",
    )


def crossval_card(first: RunRecord, folds: int, scores: Scores, notes: Sequence[str]) -> str:
    """The card of a cross-validation's ensemble, from the record of its `first` fold."""
    origin = f"On the cases that each fold held out. {_CAUTION}"
    return _trained_card(
        first,
        unfinished="",
        steps=f"up to {first.steps} steps in each of {folds} folds",
        data=f"{len(scores.cases)} {_kind(first)}, each held out of one fold",
        scores=_scores(scores, " ".join([origin, *map(_as_text, notes)])),
    )


def _kind(record: RunRecord) -> str:
    return f"{'synthetic ' if record.config.data.phantoms else ''}{record.plan.kind}s"


def _trained_card(record: RunRecord, **words: str) -> str:
    card = _CARD.format(
        version=record.versions.get("raunet-jax", ""),
        config=record.config,
        plan=record.plan,
        classes=_outputs(record.classes),
        recipe=_recipe(record),
        **words,
    )
    return card + _USE


def converted_card(spec: ModelSpec) -> str:
    """The card of a model from nnU-Net."""
    card = _CONVERTED_CARD.format(
        spec=spec,
        encoder="residual-encoder" if getattr(spec.network, "residual", False) else "plain",
        axes=_axes(spec),
        classes=_outputs(spec.classes),
    )
    return card + _USE


def with_program_note(card: str, spec: ModelSpec, shape: tuple[int, ...]) -> str:
    """`card`, saying how to run a StableHLO program that takes windows of `shape`."""
    if PROGRAM_FILE in card:
        return card
    return card + _PROGRAM.format(
        program=PROGRAM_FILE,
        jax=jax.__version__,
        axes=f"batch, {_axes(spec)} and channels",
        logits="logits" if spec.folds == 1 else "the mean logits of its folds",
        shape=shape,
    )


def _axes(spec: ModelSpec) -> str:
    codes = spec.plan.nnunet.axes if spec.plan.nnunet else "RAS"
    if spec.plan.rank == 2:
        return "height, width"
    return ", ".join(codes) if codes else "each file's own three in their stored order"


def _outputs(table: ClassTable) -> str:
    """A table of what each of the network's outputs stands for."""
    kind, values, note = "class", table.values, ""
    if table.regions:
        kind = "region"
        values = tuple(tuple(v for c in r.classes for v in table.values[c]) for r in table.regions)
        note = "Each output is a sigmoid. A mask has the first value of the last one above 0.5.\n\n"
    rows = [
        f"| {number} | {_as_text(name)} | {_as_text(', '.join(map(str, own)))} |"
        for number, (name, own) in enumerate(zip(table.outputs, values, strict=True))
    ]
    return "\n".join([f"{note}| output | {kind} | label values |", "|---|---|---|", *rows])


def _recipe(record: RunRecord) -> str:
    """The settings that say how it was trained, none of which holds a path or a name."""
    sections = {"seed", "preprocess", "patches", "augment", "loss", "optimiser", "train"}
    config = record.config.model_dump(include=sections, exclude={"train": {"init_from"}})
    return "\n".join(f"{key}: {json.dumps(value)}" for key, value in config.items())


def _scores(scores: Scores, origin: str) -> str:
    lines = [f"| class | {' | '.join(TITLES.values())} |", "|---" * (1 + len(TITLES)) + "|"]
    for name, summary in summary_rows(scores):
        cells = {key: shown(key, getattr(summary, key)) for key in TITLES}
        for key, (low, high) in summary.intervals.items():
            cells[key] += f" ({shown(key, low)} to {shown(key, high)})"
        lines.append(f"| {_as_text(name)} | {' | '.join(cells.values())} |")
    return (
        f"{origin} Distances are in {'pixels' if scores.rank == 2 else 'millimetres'}. "
        f"{_as_text(mean_note(scores))} {interval_note(scores)}\n\n" + "\n".join(lines)
    )


def _as_text(name: str) -> str:
    return re.sub(r"[^\w ,]|_", lambda mark: f"&#{ord(mark[0])};", name).replace("&#95;", r"\_")
