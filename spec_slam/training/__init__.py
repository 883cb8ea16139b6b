"""Makes the shipped networks and shape priors."""
