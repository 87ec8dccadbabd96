"""The stores, and the form of the entries in them."""
