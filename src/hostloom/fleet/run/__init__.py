"""One run of a task: which hosts wait or run, their deadlines, and their results."""
