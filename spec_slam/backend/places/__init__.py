"""Place recognition: finding, verifying and validating loops."""
