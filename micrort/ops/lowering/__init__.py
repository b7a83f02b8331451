"""What operators are lowered with: strided views of buffers, the kinds of step, and a builder that collects them."""
