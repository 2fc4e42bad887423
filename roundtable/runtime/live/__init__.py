"""Events as they happen, on their way from any process to those who watch."""
