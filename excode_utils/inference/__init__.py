"""Model loading, backends, the scorer, the result cache and Dask."""
