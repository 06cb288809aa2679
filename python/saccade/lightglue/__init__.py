"""LightGlue (Lindenberger, Sarlin and Pollefeys, 2023), arranged to be served."""
