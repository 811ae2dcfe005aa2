"""Tools that find a bottleneck, before the sale or during it."""
