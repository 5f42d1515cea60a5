"""`python -m raunet_jax.evaluate`, which is `raunet evaluate`. See `cli/evaluate_command.py`."""

from raunet_jax.cli.main import run_as_module

if __name__ == "__main__":
    run_as_module("evaluate")
