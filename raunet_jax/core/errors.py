"""The errors that commands show to users as one message, without a traceback."""

from collections.abc import Sequence


class InputError(ValueError):
    """A fault in a config, file or folder. The message names it, the cause and the remedy."""


class RunError(RuntimeError):
    """A run that cannot go on, such as one whose loss is no longer finite."""


class Stopped(RunError):
    """A run that was told to stop by the signal `number`, and has saved its state."""

    def __init__(self, step: int, number: int) -> None:
        super().__init__(f"Stopped and saved at step {step}. Run the same command to resume.")
        self.step, self.number = step, number


def not_handed_over(section: str, argument: str) -> InputError:
    """The refusal to go on without a user's own network or loss."""
    return InputError(
        f"{section}.name is own, and a folder never names code to run. Hand the {argument} over "
        f"from Python, with `{argument}=`."
    )


def raise_problems(problems: Sequence[str]) -> None:
    """Raises one `InputError` that lists all of `problems`, if there are any."""
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        raise InputError("\n- ".join([f"{len(problems)} problems:", *problems]))
