"""Training EntroGuard's generator against a surrogate inverter. It needs the `train` extra."""
