"""k-means: seeding, and Lloyd's iterations."""
