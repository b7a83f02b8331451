"""Models drawn from a seed. `random_graphs.py` checks them."""
