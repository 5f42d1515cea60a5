"""Where work runs: devices, hosts and threads, with checkpoints and progress."""
