"""Graph → Graph. A pass is a function of a Rewriter, and `pipeline.py` lists them."""
