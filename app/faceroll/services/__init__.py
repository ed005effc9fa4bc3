"""The use cases. Every interface calls these, and one method serves one use case."""
