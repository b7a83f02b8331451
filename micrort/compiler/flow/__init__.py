"""Compiles a model whose sizes or branches depend on its data into a flow: blocks, and the commands that run them."""
