"""The runs that train: their preparation, their cost, and their work in this process or on Slurm."""
