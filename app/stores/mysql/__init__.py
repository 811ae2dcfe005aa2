"""MySQL: the books, and the last word on every order."""
