"""Serves Placement behind Corbel on a loopback port, until standard input ends."""

import runpy
import sys
import threading
from wsgiref.simple_server import make_server

port = int(sys.argv.pop())
server = make_server("127.0.0.1", port, runpy.run_path("examples/placement_wsgi.py")["application"])
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.stdin.read()
