"""What the engine stores, and how it starts again from that or from the topics."""
