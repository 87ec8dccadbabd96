"""Reports for programs: JSON, CSV and JUnit."""
