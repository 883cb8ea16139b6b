"""RealSense cameras, and recordings by their SDK."""
