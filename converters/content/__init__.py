"""Messages, their parts and tool definitions, read by their shape whatever wrote them."""
