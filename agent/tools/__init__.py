"""What a model may call: the box's tools, the user's functions, and the gate in front of them."""
