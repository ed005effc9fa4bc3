"""The wire format. Class and field names here are public, through the OpenAPI schema."""
