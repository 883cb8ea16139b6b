"""Makes the weights of the network that corrects photometric normals."""
