"""Scores new rows before anything is learned from them, and says what the fit led one to expect."""
