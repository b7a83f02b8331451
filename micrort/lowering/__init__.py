"""What operators are lowered with: strided views of buffers, and functions that emit the engine's steps."""
