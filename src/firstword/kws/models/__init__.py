"""The keyword students and their front end."""
