"""How a copy in a folder is searched: by vector, by words and by metadata. It is built in memory, from the segments."""
