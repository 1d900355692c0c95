"""What a coding agent is told of earlier sessions."""
