"""The latency and throughput tables of docs/speed.md."""
