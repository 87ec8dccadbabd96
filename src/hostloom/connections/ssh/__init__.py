"""`Ssh`: commands and files on a host."""
