"""Telling whether a job, its files or its hosts differ from those that a journal was made for."""
