"""Python, with pip, uv, Poetry, PDM or Pipenv."""
