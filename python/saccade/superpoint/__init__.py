"""SuperPoint: its dense network, the checkpoints that hold it, and its export."""
