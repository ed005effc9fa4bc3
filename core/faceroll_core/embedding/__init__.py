"""Feature extractors: from a face chip to an embedding."""
