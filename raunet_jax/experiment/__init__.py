"""Wiring: the parts that a config names, a whole run, and a finished run as a predictor."""
