"""Hardware models in numpy. They see registers and bus addresses, nothing else."""
