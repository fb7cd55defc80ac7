"""The HTTP interface. A route parses the request, calls one service and serializes the result."""
