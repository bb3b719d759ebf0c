"""What the plain command gains, beside `ckd` and two controls. Run it as `python -m benchmarks.gains`."""
