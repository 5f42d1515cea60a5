"""`python -m raunet_jax.demo`, which is `raunet demo`. See `cli/demo_command.py`."""

from raunet_jax.cli.main import run_as_module

if __name__ == "__main__":
    run_as_module("demo")
