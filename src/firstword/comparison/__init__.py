"""`firstword compare`: many methods, several seeds, one teacher, one table."""
