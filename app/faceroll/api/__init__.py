"""HTTP: routes translate between requests and service calls."""
