"""The intermediate representation: graphs of values and nodes, and the tools that build, check and rewrite them."""
