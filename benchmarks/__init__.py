"""freshdex beside its peers, on any git repository's Markdown files. See docs/benchmarks.md."""
