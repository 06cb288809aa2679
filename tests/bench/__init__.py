"""The benchmarks that `make bench` and `make gpu-check` run."""
