"""The bridge to the C core."""
