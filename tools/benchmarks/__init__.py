"""The benchmarks behind tools/bench. Each module with a `measure()` is one group, and yields its `Result`s."""
