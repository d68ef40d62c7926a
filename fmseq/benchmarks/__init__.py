"""Our fast paths, timed beside their baselines in one run."""
