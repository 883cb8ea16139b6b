"""One module for each node, and what they share."""
