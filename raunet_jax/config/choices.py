"""What the planner chose and why, and filling a config in with it."""

import json
from collections.abc import Iterable

from pydantic import BaseModel, JsonValue, ValidationError

from raunet_jax.config.explain import explain
from raunet_jax.config.schema import Config
from raunet_jax.core.errors import raise_problems


class Choice(BaseModel, frozen=True):
    """Settings that were chosen for one reason. With no settings, it is a remark on the plan.

    Attributes:
      settings: by their keys in `--set`.
      overridden: those of them that the config sets itself.
    """

    settings: dict[str, JsonValue]
    reason: str
    overridden: tuple[str, ...] = ()

    def __str__(self) -> str:
        if not self.settings:
            return self.reason
        used = [
            f"{key}={json.dumps(value, separators=(',', ':')).replace('"', '')}"
            for key, value in self.settings.items()
            if key not in self.overridden
        ]
        own = [f"(the config sets {', '.join(self.overridden)})"] if self.overridden else []
        is_moot = self.overridden and not used
        return "\n      ".join([" ".join(used + own), *([] if is_moot else [self.reason])])


def plan_text(choices: Iterable[Choice]) -> str:
    """The choices with their reasons, as `check` and `train` print them."""
    lines = (f"  {choice}" for choice in choices)
    return "\n".join(["Planned as follows. The config or --set overrides any of it.", *lines])


def is_set(config: Config, key: str) -> bool:
    """Whether a section or a key in one was given, be it as its default or as `null`."""
    section, _, name = key.partition(".")
    if section not in config.model_fields_set:
        return False
    return not name or name in getattr(config, section).model_fields_set


def with_choices(config: Config, choices: Iterable[Choice]) -> Config:
    """`config`, with each chosen setting that it does not set itself.

    >>> choice = Choice(settings={"train.steps": 9, "augment.zoom": 0}, reason="An example.")
    >>> config = with_choices(Config(budget={}, train={"steps": 5}), [choice])
    >>> config.train.steps, config.augment.zoom
    (5, 0.0)
    """
    chosen = {key: value for choice in choices for key, value in choice.settings.items()}
    if not chosen:
        return config
    tree = config.model_dump(exclude_unset=True)
    for key, value in chosen.items():
        section, _, name = key.partition(".")
        if not is_set(config, key):
            tree[section] = tree.get(section, {}) | {name: value} if name else value
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        raise_problems([f"With the planned settings: {each}" for each in explain(Config, error)])
        raise
