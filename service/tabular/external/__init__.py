"""Tables outside the data folder: in an object store, or in Parquet files that were registered in place."""
