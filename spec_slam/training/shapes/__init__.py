"""What makes a shape prior from a folder of meshes."""
