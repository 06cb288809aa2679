"""ALIKED (Zhao and others, 2023), arranged to be served."""
