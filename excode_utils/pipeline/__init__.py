"""The run directory, the steps that fill it, and the execution and comparison of runs."""
