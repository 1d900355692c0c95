"""What calls to models used and cost, and for whom."""
