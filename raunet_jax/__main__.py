"""`python -m raunet_jax`, which is `raunet`."""

from raunet_jax.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
