"""The fast paths for a CPU. They compute what XLA's own operations do."""
