"""The steps from an annotation tool's files to cases. `annotation_export` takes them in turn."""
