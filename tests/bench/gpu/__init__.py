"""The benchmark of make gpu-check. docs/gpu-check.md says what each row measures."""
