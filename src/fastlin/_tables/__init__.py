"""Tables as people save them, and their columns as numbers."""
