"""The measurements behind the figures in the docs. docs/benchmarks.md lists the commands."""
