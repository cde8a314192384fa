"""Generates `codemods/models/torch/operators.txt` from the installed torch."""
