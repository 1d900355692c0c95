"""The broker's own assistant, which answers questions about what is remembered."""
