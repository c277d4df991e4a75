"""Moving a store's rows into a copy: at first all of them, and then only those that changed."""
