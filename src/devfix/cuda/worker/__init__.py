"""The process that runs snippets under the user's interpreter. `devfix.verify` is its client."""
