"""One function for each page of the board. A view asks operations, and gives a template its values."""
