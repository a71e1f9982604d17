"""A simulated head, and the page that shows both shipped models on it."""
