"""What users store: run folders and bundles, and opening either as a model."""
