"""`python -m raunet_jax.compare`, which is `raunet compare`. See `cli/compare_command.py`."""

from raunet_jax.cli.main import run_as_module

if __name__ == "__main__":
    run_as_module("compare")
