"""One router per resource. Each `operation_id` is public, through the OpenAPI schema."""
