"""One file for each method, behind the interface in `base`."""
