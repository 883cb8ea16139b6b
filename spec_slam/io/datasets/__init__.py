"""Folders of images, in the layouts of public data sets."""
