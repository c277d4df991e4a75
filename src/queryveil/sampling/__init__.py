"""Reading a store with public input alone: scans, crawls, row caps, pseudo-queries and recall."""
