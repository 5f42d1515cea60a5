"""`python -m raunet_jax.train`, which is `raunet train`. See `cli/train_command.py`."""

from raunet_jax.cli.main import run_as_module

if __name__ == "__main__":
    run_as_module("train")
