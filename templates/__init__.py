"""Prompts, skills and starter files, as Jinja2 templates."""
