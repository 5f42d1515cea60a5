"""`python -m raunet_jax.export`, which is `raunet export`. See `cli/export_command.py`."""

from raunet_jax.cli.main import run_as_module

if __name__ == "__main__":
    run_as_module("export")
