"""EntroGuard's tables and figures, against a static and an adaptive attacker. See benchmarks/results/."""
