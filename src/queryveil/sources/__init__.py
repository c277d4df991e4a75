"""Where a search's rows come from. Nothing here ever sees a query."""
