"""Runs plans. It knows nothing of how they are made, so a .mrt file needs neither the frontend nor the compiler."""
