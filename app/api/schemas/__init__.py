"""Request and response schemas, one module for each resource. Their class names are published in OpenAPI."""
