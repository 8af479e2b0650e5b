"""Text to ids, exactly as the reference library gives them, on the CPU or a GPU."""
