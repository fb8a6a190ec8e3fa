"""Element types: which a release takes, and how the others are computed in those."""
