"""The planner: from the data, the devices and a time budget to all the settings of a run."""
