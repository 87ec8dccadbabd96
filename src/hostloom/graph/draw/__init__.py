"""Pictures of a graph, as Mermaid, DOT and SVG."""
