"""Each module here declares benchmarks with @suite, and is found without being listed."""
