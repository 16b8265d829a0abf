"""One replica: the server's workers and the controller, under one gunicorn master."""
