"""Scenes: training on their labelled pixels, and mapping them. Only files need rasterio."""
