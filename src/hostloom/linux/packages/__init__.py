"""Packages, on apt and on dnf."""
