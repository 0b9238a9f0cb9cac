"""What a worker is told, and the proof that it listened."""
