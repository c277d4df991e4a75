"""The training of networks, and the scoring of what they write. No search imports this."""
