"""The built-in rules: one module each, in folders by subject."""
