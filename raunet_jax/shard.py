"""`python -m raunet_jax.shard`, which is `raunet shard`. See `cli/shard_command.py`."""

from raunet_jax.cli.main import run_as_module

if __name__ == "__main__":
    run_as_module("shard")
