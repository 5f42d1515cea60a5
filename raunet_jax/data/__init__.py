"""From users' folders to training batches: find, check, plan, cache, sample and augment."""
