"""The benchmark of make gpu-check. README.md says what each row measures."""
