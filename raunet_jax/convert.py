"""`python -m raunet_jax.convert`, which is `raunet convert`. See `cli/convert_command.py`."""

from raunet_jax.cli.main import run_as_module

if __name__ == "__main__":
    run_as_module("convert")
