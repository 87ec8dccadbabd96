"""The decorators: what each records on a function, and what that does to its nodes."""
