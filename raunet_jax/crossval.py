"""`python -m raunet_jax.crossval`, which is `raunet crossval`."""

from raunet_jax.cli.main import run_as_module

if __name__ == "__main__":
    run_as_module("crossval")
