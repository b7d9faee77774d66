"""Django's admin on a free port of loopback, which it prints. The user and password are `admin`."""

import sys
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

import django
from django.conf import settings
from django.contrib import admin, auth
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.handlers.wsgi import WSGIHandler
from django.core.management import call_command
from django.urls import path

PARTS = ["admin", "auth", "contenttypes", "messages", "sessions", "staticfiles"]
PROCESSORS = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]
settings.configure(
    DEBUG=True,
    SECRET_KEY="for this test alone",
    ROOT_URLCONF=__name__,
    STATIC_URL="static/",
    SESSION_EXPIRE_AT_BROWSER_CLOSE=True,
    INSTALLED_APPS=[f"django.contrib.{part}" for part in PARTS],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": sys.argv[1]}},
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {"context_processors": PROCESSORS},
        }
    ],
)
django.setup()
urlpatterns = [path("admin/", admin.site.urls)]
call_command("migrate", verbosity=0)
auth.get_user_model().objects.create_superuser("admin", password="admin")


class Server(ThreadingMixIn, WSGIServer):
    request_queue_size = 128


server = make_server("127.0.0.1", 0, StaticFilesHandler(WSGIHandler()), Server)
print(server.server_port, flush=True)
server.serve_forever()
