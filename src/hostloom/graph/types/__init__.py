"""Reading annotations, and checking types and values against them."""
