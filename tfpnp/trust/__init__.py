"""What the measurements say about an image: its likely error, and whether the model explains them."""
