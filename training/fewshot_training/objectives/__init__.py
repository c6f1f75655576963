"""What a run can minimise."""
