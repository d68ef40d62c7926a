"""String metrics, MBR and intervals. Needs no torch."""
