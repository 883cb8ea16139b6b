"""What is built from the keyframes' snapshots."""
