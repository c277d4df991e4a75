"""Amazon Bedrock knowledge bases, which take only text."""
