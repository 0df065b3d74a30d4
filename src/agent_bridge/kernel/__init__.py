"""What every operation is made of: its declaration, its context and the events that it can emit."""
