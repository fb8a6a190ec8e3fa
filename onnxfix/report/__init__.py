"""Say what was found and done: on a terminal, as JSON, SARIF or GitHub annotations, or as a page."""
