"""How a model is kept: as a .mrt file or a pickle, written whole or not at all."""
