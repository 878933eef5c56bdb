"""The benchmark behind ``fastlin bench``: cases, rivals, timing and reports, kept apart."""
