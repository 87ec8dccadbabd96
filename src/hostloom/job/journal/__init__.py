"""The record of a job's changes, from which a later run resumes."""
