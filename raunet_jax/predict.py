"""`python -m raunet_jax.predict`, which is `raunet predict`. See `cli/predict_command.py`."""

from raunet_jax.cli.main import run_as_module

if __name__ == "__main__":
    run_as_module("predict")
