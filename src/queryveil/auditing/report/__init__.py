"""What an audit found, as JSON, as a page and in plain words."""
