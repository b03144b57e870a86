"""What every model shares: the system protocol, the driver, sweeps and safe numerics."""
