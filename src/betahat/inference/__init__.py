"""The variational and Monte Carlo drivers of the sweep, and their diagnostics."""
