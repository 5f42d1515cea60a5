"""The work of the commands, each as one function from a config or a model to its results."""
