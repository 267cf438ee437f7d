"""Speed and memory benchmarks. docs/benchmarks.md has the commands and the results."""
