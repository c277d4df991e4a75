"""OpenAI vector stores, which take only text."""
