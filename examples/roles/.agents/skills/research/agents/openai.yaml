dependencies:
  tools:
    - type: mcp
      value: notes
