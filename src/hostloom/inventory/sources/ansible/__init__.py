"""Ansible's inventories, read by ansible-core's own programs."""
