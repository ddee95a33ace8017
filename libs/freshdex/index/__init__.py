"""The Milvus collection that finds candidates. The registry decides which of them may be shown."""
