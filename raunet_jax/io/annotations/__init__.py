"""The files of annotation tools. Each format fills its shapes as its own tool does."""
