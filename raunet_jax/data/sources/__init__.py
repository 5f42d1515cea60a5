"""The layouts that hold labelled cases: path patterns, Decathlon folders, manifests and TFDS."""
