"""JavaScript and TypeScript, with npm, pnpm, Yarn or Bun."""
