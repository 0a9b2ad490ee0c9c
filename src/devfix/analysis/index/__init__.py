"""Questions about the code that need no interpretation. Only this package reads source text."""
