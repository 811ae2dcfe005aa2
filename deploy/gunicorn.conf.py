"""gunicorn -c deploy/gunicorn.conf.py app.wsgi:app

The settings ship inside the package, where `surgegate web` finds them too. Add your own below the import.
"""

from app.server.settings import *  # noqa: F403
