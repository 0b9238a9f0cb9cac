"""A turn: the pool of workers, the prompt, saving the files, and the verdict."""
