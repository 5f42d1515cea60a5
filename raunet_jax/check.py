"""`python -m raunet_jax.check`, which is `raunet check`. See `cli/check_command.py`."""

from raunet_jax.cli.main import run_as_module

if __name__ == "__main__":
    run_as_module("check")
