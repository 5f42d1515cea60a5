"""Configs: their schema, and reading them. Nothing here loads JAX, so a mistake shows at once."""

from raunet_jax.config.load import apply_overrides, load_config, shipped_configs
from raunet_jax.config.schema import Config

__all__ = ["Config", "apply_overrides", "load_config", "shipped_configs"]
