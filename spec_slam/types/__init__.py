"""The records that pass between the parts."""
