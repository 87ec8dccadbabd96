"""hostloom against its peers and floors, as ratios measured in one run."""
