"""Exporting the models of other libraries, with the preprocessing and labels that they publish."""
