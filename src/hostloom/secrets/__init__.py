"""Finding the secrets in values, and masking them in text."""

from hostloom.secrets.finding import (
    SMALLEST_SECRET,
    given_secrets,
    is_secret_name,
    may_hold_secret,
    secrets_in,
    secrets_under,
)
from hostloom.secrets.masker import MASK, Masker

__all__ = [
    "MASK",
    "SMALLEST_SECRET",
    "Masker",
    "given_secrets",
    "is_secret_name",
    "may_hold_secret",
    "secrets_in",
    "secrets_under",
]
