"""The record of a job's changes, from which a later run resumes them or undoes them."""
