"""Reading a node's code: what it consists of, and what it reaches outside its arguments."""
