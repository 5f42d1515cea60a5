"""`python -m raunet_jax.init`, which is `raunet init`. See `cli/init_command.py`."""

from raunet_jax.cli.main import run_as_module

if __name__ == "__main__":
    run_as_module("init")
