"""TensorFlow Datasets in ArrayRecord shards: reading one, and building one from cases."""
