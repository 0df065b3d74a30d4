"""Several machines as one team. Each keeps its own store; NATS JetStream carries what crosses."""
