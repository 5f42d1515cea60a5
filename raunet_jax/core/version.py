"""Which release this is."""

from importlib import metadata

PRODUCT = "raunet-jax"


def version() -> str:
    """The installed version, or `unknown` for a checkout that is run without installing it."""
    return next((each.version for each in metadata.distributions(name=PRODUCT)), "unknown")
