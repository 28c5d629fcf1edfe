"""Times the extension beside other k-means implementations.  Start it with bench/run."""
