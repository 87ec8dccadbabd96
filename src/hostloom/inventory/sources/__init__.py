"""Where hosts come from: each file format, and inventory plugins."""
