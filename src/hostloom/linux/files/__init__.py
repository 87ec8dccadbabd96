"""Files, folders and links: how they are read, compared, written and put back."""
