"""What a run makes of earlier ones: going on from its journal, and refusing what is unsafe."""
