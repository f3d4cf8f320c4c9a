"""Random draws. The real generator makes each of them, so the stream is its own."""
