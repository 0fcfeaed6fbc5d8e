"""Side-by-side measurements. Each module writes its own page under docs/benchmarks/."""
