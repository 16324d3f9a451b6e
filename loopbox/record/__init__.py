"""What a run keeps: its events, the folds over them, and its folder."""
