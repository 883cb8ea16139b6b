"""Shape and finish from how surfaces shine, all under the model in photometric.reflectance."""
