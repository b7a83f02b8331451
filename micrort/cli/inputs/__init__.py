"""Reading the user's pictures, arrays and labels, and making a model's feeds of them."""
