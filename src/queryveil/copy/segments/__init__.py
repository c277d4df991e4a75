"""How a copy is stored in its profile's folder: files of rows that never change, and a commit that lists them."""
