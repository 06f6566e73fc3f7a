"""The ways to reach X: dense, sparse and Dask arrays behind one small interface."""
