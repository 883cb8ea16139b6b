"""The tracker's landmarks: making, finding, filtering and scoring them."""
