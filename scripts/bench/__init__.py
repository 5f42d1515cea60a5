"""The side-by-side benchmark that `scripts/benchmark` runs."""
