"""OpenSearch, searched by text."""
